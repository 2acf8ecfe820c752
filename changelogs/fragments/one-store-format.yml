---
breaking_changes:
  - >-
    Going back to an earlier release now means ``vpcnet.cni.remove`` with this release, and a new installation with the
    earlier one. The upgrade migrates the store and ``rescue.json`` to format 3, which earlier releases refuse.
  - >-
    Docker and podman 5 take a network's tuning from a registry that the role ``cni`` and the module ``cni_config``
    keep. If you edit one of our conflists by hand, run either of them before those runtimes follow it.
minor_changes:
  - >-
    A task that is about to write on a node of an earlier release, such as ``warm_pool`` or ``ip_lease``, first upgrades
    that node's code and restarts its agent. It warns of that and reports a change. The role ``runtime`` restarts such
    an agent too.
  - The collection carries pyroute2, so neither the controller nor a node has to get it.
  - >-
    With jsonschema 4 or newer on the controller, the refusal of a wrong waiver or a damaged slice names the place and
    the cause of each fault. jsonschema stays optional there.
bugfixes:
  - >-
    A dual-stack node that was short of addresses could keep IPv4 addresses that no container could get, on an ENI
    without a /80 in a subnet that its settings no longer name. They go back to EC2.
  - For some seconds after an answer of EC2 was lost, the status could give a node more capacity than it has slots for.
  - An nftables table of ours that somebody has made dormant is reported and mended.
  - Under nft 1.0.6, another program's table that has a flag no longer makes the host's firewall unreadable.
  - "eni - ``state: absent`` waits until ``wait_timeout`` for an ENI that EC2 still calls in use."
  - selftest - its clean-up no longer detaches its ENI from another instance that somebody has moved it to.
