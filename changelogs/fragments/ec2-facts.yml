---
minor_changes:
  - >-
    ``site``, the audit (rule ``public_address_at_risk``, a warning) and ``eni`` warn about a node whose auto-assigned
    public address would not come back after a stop and start, because it has or can get a second ENI.
  - >-
    A refusal by IAM keeps the role, the resource and the cause. A primary ENI that lacks its tag is named, with the
    command that tags it.
bugfixes:
  - >-
    ``eni``, ``subnet_capacity_info`` and the capacity warning of ``site`` no longer mix the subnets of an Outpost with
    those of the region.
  - eni - a subnet that lacks the addresses or prefixes is named, in whichever form EC2 reports the shortage.
  - eni and eni_sweep - under a tag-scoped policy, they no longer fail on an ENI or attachment that is already gone.
