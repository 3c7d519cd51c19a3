import assert from 'node:assert/strict';
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { GetFunctionConfigurationCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { paginateListStateMachines, SFNClient } from '@aws-sdk/client-sfn';
import { freePort } from '../../sandbox/control-plane/ports.js';
import { condaEnvironment } from '../../sandbox/programs/conda.js';
import { waitFor } from '../../sandbox/wait.js';
import { lineOf, projectIn, shell } from './package.js';

const PACKAGES = [
  ...['moto=5.1.22', 'flask', 'flask-cors', 'antlr-python-runtime', 'jsonpath-ng'],
  ...['opentofu=1.11.5', 'terraform-provider-aws=6.46.0'],
];
const REGION = 'us-east-1';
const MANUAL = 'docs/deploying.md';

/** What a team has already, beside the module that the manual adds. */
const rootModule = (role) => `
provider "aws" {
  s3_use_path_style       = true
  skip_metadata_api_check = true
}

module "drainward" {
  source = "./exported/prod/aws"
  bucket = "our-artifacts"
  iam_role_arn = ${role}
}
`;

/** Gives the work a moto of its own, with a shell that reaches only that. */
async function onMoto(workspace, work) {
  const [bin, project, port] = await Promise.all([
    condaEnvironment('moto-and-opentofu', PACKAGES, {}),
    projectIn(workspace),
    freePort(),
  ]);
  const endpoint = `http://127.0.0.1:${port}`;
  const moto = workspace.run(join(bin, 'python'), ['-m', 'moto.server', '-H', '127.0.0.1', '-p', String(port)]);
  await waitFor(() => fetch(`${endpoint}/moto-api/`).catch(() => workspace.assertRunning()));
  const env = {
    AWS_ACCESS_KEY_ID: 'test',
    AWS_SECRET_ACCESS_KEY: 'test',
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_REGION: REGION,
    AWS_ENDPOINT_URL: endpoint,
    AWS_ENDPOINT_URL_S3: endpoint,
    // moto misreads a template's address that has an IP address.
    AWS_ENDPOINT_URL_S3_FOR_CLOUDFORMATION: `http://localhost:${port}`,
    CDK_DISABLE_CLI_TELEMETRY: 'true',
    CDK_VALIDATION: 'false',
    CDK_DISABLE_VERSION_CHECK: 'true',
    HOME: workspace.folder,
    PATH: `${join(project, 'node_modules/.bin')}:${process.env.PATH}:${bin}`,
  };
  writeFileSync(join(workspace.folder, '.cdk.json'), '{ "notices": false, "requireApproval": "never" }');
  const settings = { endpoint, region: REGION, credentials: { accessKeyId: 'test', secretAccessKey: 'test' } };
  const tools = {
    run: (line) => shell(line, project, env),
    // The dashboard refers to alarms, which moto does not create.
    configure: (maxDrainTime) =>
      writeFileSync(
        join(project, 'clusters.yaml'),
        `defaults: { dashboard: false, region: ${REGION} }\nclusters: [{ clusterName: prod, maxDrainTime: ${maxDrainTime} }]`,
      ),
    /** The key as the deployed function has it, and how many state machines there are. */
    async deployed() {
      const command = new GetFunctionConfigurationCommand({ FunctionName: 'drainward-prod-step' });
      const found = await new LambdaClient(settings)
        .send(command)
        .catch((error) => assert.equal(error.name, 'ResourceNotFoundException'));
      const { value } = await paginateListStateMachines({ client: new SFNClient(settings) }, {}).next();
      return [
        found && JSON.parse(found.Environment.Variables.DRAINWARD_CONFIG).maxDrainTime,
        value.stateMachines.length,
      ];
    },
    async prepareTerraform(role = 'null') {
      assert((await fetch(`${endpoint}/our-artifacts`, { method: 'PUT' })).ok);
      writeFileSync(join(project, 'main.tf'), rootModule(role));
      rmSync(join(project, 'terraform.tfstate'), { force: true });
      await tools.run(lineOf(MANUAL, 'drainward export'));
      // conda-forge files the provider under Terraform's registry, and OpenTofu looks under its own.
      const [plugins, provider] = [workspace.path('plugins'), 'hashicorp/aws/6.46.0/linux_amd64'];
      const link = join(plugins, 'registry.opentofu.org', provider);
      if (mkdirSync(dirname(link), { recursive: true }))
        symlinkSync(join(bin, '../plugins/registry.terraform.io', provider), link);
      await tools.run(`tofu init -no-color -plugin-dir '${plugins}'`);
    },
  };
  await work(tools).finally(() => workspace.kill(moto));
}

// moto cannot update a stack through a change set, nor with the earlier value of a parameter that had its default.
const CDK_DEPLOY = `${lineOf(MANUAL, 'npx cdk deploy')} --method=direct --no-previous-parameters`;
const APPLY = 'tofu apply -auto-approve -no-color';

export const deployWithCdk = (workspace) =>
  onMoto(workspace, async ({ run, configure, deployed }) => {
    configure('30m');
    await run(lineOf(MANUAL, 'npx cdk bootstrap'));
    for (const value of ['30m', '45m']) {
      configure(value);
      await run(CDK_DEPLOY);
      assert.deepEqual(await deployed(), [value, 1]);
    }
    await run('npx cdk destroy --force drainward-prod-stack');
    assert.deepEqual(await deployed(), [undefined, 0]);
  });

export const deployWithTerraform = (workspace) =>
  onMoto(workspace, async ({ run, configure, deployed, prepareTerraform }) => {
    configure('30m');
    await prepareTerraform();
    await run('tofu fmt -check -diff exported/prod/aws');
    for (const value of ['30m', '45m']) {
      configure(value);
      await run(lineOf(MANUAL, 'drainward export'));
      await run(APPLY);
      assert.deepEqual(await deployed(), [value, 1]);
    }
    await run('tofu destroy -auto-approve -no-color');
    assert.deepEqual(await deployed(), [undefined, 0]);
  });

export const moveToTerraform = (workspace) =>
  onMoto(workspace, async ({ run, configure, deployed, prepareTerraform }) => {
    configure('30m');
    await run(lineOf(MANUAL, 'npx cdk bootstrap'));
    // moto takes a change of a resource's metadata for one of the resource, and cannot update every kind.
    await run(`${CDK_DEPLOY} --no-path-metadata --no-asset-metadata --no-version-reporting`);
    await prepareTerraform(`"arn:aws:iam::123456789012:role/cdk-hnb659fds-cfn-exec-role-123456789012-${REGION}"`);
    await run(lineOf(MANUAL, 'tofu import').replace('prod-x7k2p', 'prod'));
    assert.match(await run(APPLY), /4 added, 1 changed, 0 destroyed/);
    assert.deepEqual(await deployed(), ['30m', 1]);
  });
