---
breaking_changes:
  - A published port is now refused under every runtime if a program of the node, or
    a container of another network, has it. Under containerd and Nomad such a container
    used to start and take the traffic. Running containers keep their ports. After
    the upgrade, ``vpcnet doctor`` reports each clash as ``port_not_held``. Give one
    of the two another port, or publish the port on one address.
minor_changes:
  - Published ports are held for as long as they are published, so a program of the
    node or a container on a bridge that comes later is refused. The upgrade adds
    the units ``vpcnet-ports.socket`` and ``vpcnet-ports.service`` for that.
  - Under Docker, a range such as ``-p 8100-8110:80`` gives each container a free
    port of it.
  - Over IPv6, a container that calls its own published port sees the called address
    as the source, and no longer ``fe80::1``. Change any allowlist in it that names that.
  - Publishing or withdrawing a port costs the same however many there are, and does
    not run ``nft``.
bugfixes:
  - Under Docker, ``--expose`` takes any number of ports. Under every runtime, a request
    to publish too many is refused with the limit.
  - The table of published ports no longer crashes nft 1.0.6 on a node with a newer
    nft.
  - A saved ruleset's published ports lead to no other container, and are replaced
    before the agent serves a call.
  - UDP flows follow a published port after the table is repaired, and after the port
    is withdrawn.
