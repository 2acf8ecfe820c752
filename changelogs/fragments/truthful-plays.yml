---
breaking_changes:
  - >-
    ``site`` fails if the agent itself cannot call EC2. It used to pass, and the pool was never refilled. It also refuses
    a node that has no credentials of its own when only ``vpcnet_access_key`` is set, which used to get a warning. Attach
    an instance profile, name credentials in ``vpcnet_agent_environment``, or set ``vpcnet_refill`` to ``controller``.
  - >-
    The calls to EC2 that plays, modules and the command ``vpcnet`` make on a node use the proxy, CA bundle and endpoints
    in ``vpcnet_agent_environment``, and those of the pool use its credentials. Its proxy wins over Ansible's
    ``environment``. If only the agent may use that proxy, allow root on the node to use it too. ``site --check`` tries it.
  - >-
    Where the kubelet uses containerd, ``site`` refuses any foreign file in the CNI directory that sorts before ours. It
    used to warn, and pods got no VPC address. ``--check`` names the file: remove it, or set ``vpcnet_take_over``.
minor_changes:
  - Plays that change one node take turns. The second waits for up to ``vpcnet_wait_timeout`` seconds.
  - Playbooks, roles and modules refuse a node that has a later release, before any change.
  - >-
    ``site`` refuses wrong host tuning, unusable folders, and pool settings that do not suit the instance before any role
    has changed the node.
bugfixes:
  - The metadata service is never asked for credentials through a proxy.
  - >-
    A firewall whose verdict depends on an ipset, a mark or another test that the check cannot make gets a warning.
    ``site`` used to refuse such a node although its traffic passed.
  - A conflist may have plugins such as ``loopback`` before ``vpcnet``, as Nomad's usual chain does.
