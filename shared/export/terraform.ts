import { posix } from 'node:path';
import type { ClusterEntry, StandaloneStack } from '../config/clusters.js';

/** Every value is a name that the configuration or the CDK has limited to letters, digits and a few safe signs. */
export function terraformModule({ name, functions }: StandaloneStack, { account, region }: ClusterEntry): string {
  const folder = posix.dirname(functions[0]?.key ?? '');
  const width = Math.max(...functions.map((each) => each.name.length));
  const zips = functions.map((each) => `    ${`"${each.name}.zip"`.padEnd(width + 6)} = "${each.key}"`);
  const checks = [
    precondition(
      'data.aws_s3_bucket.code.bucket_region == data.aws_region.current.region',
      "The bucket must be in the provider's region.",
    ),
    region && precondition(`data.aws_region.current.region == "${region}"`, `This cluster is in the region ${region}.`),
    account &&
      precondition(
        `data.aws_caller_identity.current.account_id == "${account}"`,
        `This cluster is in the account ${account}.`,
      ),
  ];
  return `# Written by drainward export. To change it, change the configuration and export again.

terraform {
  required_version = ">= 1.5"
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 6.0"
    }
  }
}

variable "bucket" {
  description = "An existing bucket for the template and the zips, in the cluster's region."
  type        = string
}

variable "iam_role_arn" {
  description = "A role for CloudFormation to use instead of your own rights."
  type        = string
  default     = null
}

data "aws_region" "current" {}

data "aws_caller_identity" "current" {}

data "aws_s3_bucket" "code" {
  bucket = var.bucket
}

locals {
  template_key = "${folder}/\${filesha256("\${path.module}/template.json")}.json"
  zip_keys = {
${zips.join('\n')}
  }
}

resource "aws_s3_object" "files" {
  for_each = { for file, key in merge(local.zip_keys, { "template.json" = local.template_key }) : key => file }
  bucket   = var.bucket
  key      = each.key
  source   = "\${path.module}/\${each.value}"

  lifecycle {
    # An update that fails is rolled back to the old zips, so they must outlast it.
    create_before_destroy = true
${checks.filter(Boolean).join('\n')}
  }
}

resource "aws_cloudformation_stack" "this" {
  name         = "${name}"
  template_url = "https://\${data.aws_s3_bucket.code.bucket_regional_domain_name}/\${local.template_key}"
  parameters   = { CodeBucket = var.bucket }
  capabilities = ["CAPABILITY_IAM"]
  iam_role_arn = var.iam_role_arn
  depends_on   = [aws_s3_object.files]
}

output "outputs" {
  description = "The stack's outputs."
  value       = aws_cloudformation_stack.this.outputs
}
`;
}

function precondition(condition: string, message: string): string {
  return `
    precondition {
      condition     = ${condition}
      error_message = "${message}"
    }`;
}
