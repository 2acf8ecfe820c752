---
major_changes:
  - >-
    ``vpcnet_pools`` gives a workload its own security groups and subnets, on ENIs that its containers share. Each pool
    is a network under every runtime, and on Kubernetes and Nomad a namespace can choose it. Traffic between pools meets
    the groups of both, also on one node. Attach the node's or the controller's IAM policy again before you use it.
