---
minor_changes:
  - >-
    ``vpcnet status``, ``who``, ``doctor``, ``pool_info`` and the audit show each pool, and the pool of each lease, ENI
    and finding. Their top-level counts cover all pools. On a node with named pools, the metrics of addresses and
    problems have the label ``pool``. Other nodes' series are as they were.
  - >-
    The audit has the new rules ``isolation_broken``, ``wrong_pool``, ``pool_removed``, ``pool_crowded_out`` and
    ``tag_drift``. A waiver takes ``pool``, and the report's page finds ``pool:NAME``.
  - >-
    ``vpcnet max-pods``, ``wait-ready`` and ``history`` take ``--pool``, ``pool_simulate`` takes ``pool``, and
    ``subnet_capacity_info`` takes ``nodes.pool_containers``.
  - >-
    ``audit.json``, the audit's IAM policy, now allows ``ec2:DescribeSecurityGroups``. With it the audit finds a named
    pool whose group was deleted while it had no ENI.
