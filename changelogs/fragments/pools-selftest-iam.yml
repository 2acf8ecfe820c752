---
minor_changes:
  - >-
    With ``vpcnet_pools``, the playbook ``selftest`` tries each pool's security groups and subnets. Under the new policy
    ``docs/iam/selftest.json`` it also tries what the isolation of pools assumes of security groups.
  - The new policy ``docs/iam/limit.json`` limits a node to its pools' security groups and subnets.
  - >-
    ``node.json`` and ``refill.json`` let a pool set the tag ``vpcnet:pool`` back on its own ENIs, and allow
    ``ec2:DescribeSecurityGroupVpcAssociations``. Attach them again before you use named pools.
bugfixes:
  - >-
    A security group of another VPC is refused before any change, unless it is associated with the node's VPC. This needs
    ``ec2:DescribeSecurityGroupVpcAssociations``.
