---
minor_changes:
  - >-
    ``site`` gives Docker, podman 5 and Nomad the network ``vpcnet``, from the same pool as CNI runtimes.
    ``vpcnet_runtimes`` chooses among them.
  - >-
    Published ports (``-p``, ``hostPort`` and Nomad's mapped ports) work without ``portmap``. A conflist that chains
    ``portmap`` keeps it. ``vpcnet status`` and ``pool_info`` list the ``ports``.
  - The audit and the doctor have the rules ``runtime_drift`` and ``max_pods_too_high``.
bugfixes:
  - >-
    A container gets the address that it asks for with ``--ip``, ``IP=`` or the capability ``ips``, or fails to start.
    ``podman network reload`` keeps a container's address.
  - The agent puts back a network that ``podman system prune`` has deleted.
  - A Multus that hands pods on to our network is not taken for a rival.
  - A container's ``lo`` is up, also under a runtime that does not see to that.
