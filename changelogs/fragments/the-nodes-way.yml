---
breaking_changes:
  - >-
    A container's packet now goes where the node's own packet to that address would go, on every ENI. Containers used to
    bypass a VPN or a tunnel in some cases, depending on their ENI and on the priority of its routing rule. To keep them
    out of one, narrow its rule, for example with ``iif lo``, before you upgrade.
  - >-
    IPv4 traffic that the node routes into a tunnel gets the node's address on that link, as a bridge's does. If the far
    end must see the containers' own addresses, add its CIDRs to ``vpcnet_snat_exclude_cidrs`` before you upgrade. Open
    connections keep their addresses.
  - >-
    The guards now act before the node's NAT and routes. Set ``vpcnet_metadata_guard`` to false if a proxy such as
    kube2iam takes over containers' calls to the metadata service. Set ``vpcnet_source_guard`` to false if you route
    further addresses to a container, other than named leases. The node's kernel needs ``sch_ingress`` and ``cls_bpf``.
minor_changes:
  - >-
    A bridge's container now sees our containers' calls to its published ports come from the bridge's address, as it sees
    those from another bridge.
  - >-
    Our plugin's CNI config has the key ``guardAtOnce``. The collection writes it. Add it to a conflist that you write
    yourself, unless that chains the plugin ``bandwidth``.
security_fixes:
  - >-
    The metadata guard, the source guard and the guard of ``localhost`` went with a flush of the ruleset, as at
    ``systemctl restart nftables``, until the agent put them back. They are now a filter on each container's link, which
    needs neither the ruleset nor the agent. The upgrade adds it to running containers.
  - >-
    A ruleset that was saved with ``nft list ruleset`` did not load once an ENI had gone, which left the host with no
    firewall at its next boot. If you have such a file, save it again after the upgrade.
bugfixes:
  - >-
    A container on a pool ENI did not answer a bridge's containers, a tunnel's far end or a named lease's neighbours.
    Every reply now leaves by the link that its request came in on.
  - The agent works beside a set of a newer nft, on which the host's own nft crashes.
  - Connections that began while our nftables table was missing are translated once it is back.
