# One stack for each entry. Deploy your own copy with: npx cdk deploy --all -c config=clusters.yaml
clusters:
  # OpenShift. `drainward install --store-credentials` has stored the secret drainward/prod-x7k2p.
  - clusterName: prod-x7k2p
    topicArn: arn:aws:sns:us-east-1:123456789012:on-call
    topicGets: trouble
    context: prod
    webhookSecretName: drainward/slack
    webhookFormat: slack

  # EKS, with a private API server. Where the functions can reach EKS's own API, `eks: {}` is enough.
  - clusterName: batch
    eks:
      endpoint: https://0123456789ABCDEF.gr7.us-east-1.eks.amazonaws.com
      certificateAuthority: ZXhhbXBsZQ==
    vpc:
      id: vpc-0123456789abcdef0
      subnetIds: [subnet-0123456789abcdef0, subnet-0123456789abcdef1]
    autoScalingGroups: [batch-workers]
    eventBusName: operations
    rebalance: drain
    maxDrainTime: 30m
