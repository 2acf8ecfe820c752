---
minor_changes:
  - >-
    takeover - it prints the variables that keep aws-node's subnets, security groups, use of the primary ENI, MTUs,
    SNAT, tags and prefix mode. With ``--check`` it does so while aws-node still runs.
breaking_changes:
  - >-
    takeover - it refuses a node, before any change, if new pods would differ from aws-node's in a way that the inventory
    does not state. That was a warning, or went unnoticed. Run it with ``--check``, and put the variables that it prints
    into the inventory. Nodes that are already taken over need nothing.
  - >-
    takeover - it no longer cuts pods off from the metadata service and the node's IAM role, unless the inventory says
    so. Set ``vpcnet_metadata_guard: true`` to get the guard as before. Nodes that are already taken over keep it.
  - >-
    takeover - the controller needs ``ec2:DescribeSubnets``, to see aws-node's subnet discovery. Update its policy from
    ``docs/iam/takeover.json``.
  - >-
    takeover - it refuses a node with a pod on an ENI that aws-node did not make, which it used to adopt and later
    delete. It also refuses ``AWS_VPC_K8S_CNI_RANDOMIZESNAT=none``, and ``AWS_EXTERNAL_SERVICE_CIDRS`` that aws-node does
    not translate. Each message says what to change first.
  - >-
    handback - it refuses a node with any named lease, since aws-node would give that address to a pod after the next
    boot. Release the leases first.
bugfixes:
  - >-
    agent - after aws-node had run beside the pool, a container could get an address that aws-node had returned to EC2,
    or one that its pod had just used. The pool now reads EC2 first, and lets every idle address cool. On a node that was
    taken over, it also does so once at the upgrade.
  - >-
    agent - on a node that was never taken over, the pool could lease the address of a pod that aws-node had started.
  - >-
    The status, the doctor, the audit and ``site`` say to run ``takeover`` while aws-node's conflist is in front of ours.
    They used to say nothing, or to remove that file.
  - audit - an adopted pod that had the MTU of ``vpcnet_container_tuning`` was reported as ``container_mtu_drift``.
  - >-
    takeover - aws-node's routing rules for ``AWS_EXTERNAL_SERVICE_CIDRS`` stayed behind. They now go, and ``handback``
    makes them again. On a node that an earlier release took over, they go with the next reboot.
  - >-
    handback - an open connection to a pod could break, because aws-node read our mark of its ENI as that of the primary
    ENI. Open connections now get aws-node's marks.
  - >-
    takeover - where the host's ``nft`` could not list aws-node's nftables table, the table was taken for absent and
    stayed in force. The play now fails and names the cause.
