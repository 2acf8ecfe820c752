---
argument_specs:
  main:
    short_description: Find where nodes differ from the inventory, change nothing, and write reports
    description:
      - Holds each node against its variables of the roles pool, cni, tuning and agent, and against EC2, which the
        controller reads in batches. It needs root on the nodes and no facts, and is the same in check mode.
    author: The vpcnet.cni project (@vpcnet)
    options:
      vpcnet_audit_dir:
        description: The controller's folder for the reports. A relative path starts at the working directory.
        type: path
        default: vpcnet-audit
      vpcnet_audit_fail_on:
        description: The lowest severity that fails the play, once the reports are written.
        type: str
        choices: [error, warning, info, never]
        default: warning
      vpcnet_audit_leases:
        description: Whether the reports list this node's leases, each with its address and the name of its holder.
        type: bool
        default: true
      vpcnet_audit_subnet_threshold:
        description:
          - The percentage in use, from 1 to 100, at which a subnet of this node becomes the finding C(subnet_low).
            For nodes in prefix mode it counts whole /28s. Where a subnet's nodes differ, the lowest value holds.
        type: int
        default: 90
      vpcnet_audit_waivers:
        description:
          - Findings to accept for a while. Each has C(until), its last day in UTC as YYYY-MM-DD, and a C(rule) or a
            C(fingerprint). C(node), C(subject) and C(pool), which take shell wildcards, narrow it. C(reason) is shown.
        type: list
        elements: dict
      vpcnet_audit_profile:
        description:
          - The controller's AWS profile for this node's account. Unless given, C(vpcnet_access_key), C(vpcnet_profile) or
            the standard AWS settings are used.
        type: str
      vpcnet_audit_role_arn:
        description: An IAM role that the controller assumes to read this node's account.
        type: str
      vpcnet_audit_endpoint_url:
        description: The URL of the EC2 API for the controller. C(vpcnet_endpoint_url) unless given.
        type: str
      vpcnet_audit_publish:
        description: Whether the report is also left as a job artifact, for the playbook C(audit_merge) in a workflow.
        type: bool
        default: false
