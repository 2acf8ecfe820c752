# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What each pool option means. Its type and choices come from the class Settings, which declares it.

The words are kept apart from that class, so that correcting one does not send new code to every node.
"""

from __future__ import annotations

import json

from ansible.module_utils.common.yaml import yaml_load

from ..module_utils._glue.pool import SETTINGS

_DESCRIPTIONS = yaml_load(r"""
mode:
  - What the pool takes from EC2. V(secondary), the default, takes single addresses.
  - V(prefix) takes /28 prefixes, sixteen addresses to a slot, and needs a Nitro or bare-metal instance.
  - V(auto) takes single addresses while they suffice, and prefixes for a burst of starts or when the ENIs are full. It
    stays with single addresses where the instance type has no prefixes, or the subnet is tight or fragmented.
  - It can be changed on a live node. Leased addresses keep working, and idle ones go back.
ip_families:
  - The addresses that a new container gets, which are V([ipv4]), the default, V([ipv4, ipv6]), V([ipv6, ipv4]) or
    V([ipv6]). The first is its main address.
  - IPv6 needs a subnet with an IPv6 CIDR, and a Nitro or bare-metal instance. Such an address is public unless routes
    and security groups say otherwise.
  - It can be changed on a live node. A running container keeps the addresses that it has until it is restarted.
selection:
  - Where a new container's address comes from.
  - V(lowest_device), the default, takes the lowest network card and device index, so that high ENIs empty out.
  - V(fullest) takes the block with the fewest ready addresses on any ENI.
  - V(spread) takes the ENI with the fewest leases and alternates network cards.
  - V(random) takes any ENI with the same chance.
  - V(aws_node) draws an ENI as aws-node does, which favours the primary one. It is there to compare with.
policy:
  - V(auto) sizes the reserve from the node's own recent demand. It is the default when no target is set, and takes
    no target but O(minimum_ip_target), as a floor.
  - V(fixed) is the default when a target is set. Without one it keeps 3 addresses ready.
warm_ip_target: Addresses to keep ready. In prefix mode, 0 means 1.
minimum_ip_target: Addresses to hold at least, whether leased, cooling or ready. In prefix mode, 0 means 3.
warm_prefix_target: Wholly free prefixes to keep, in prefix mode. An IP target overrides it.
warm_eni_target: ENIs' worth of addresses to keep ready, in secondary mode. An IP target overrides it.
max_idle_addresses: The most ready addresses that the auto policy may hold.
max_deviation: Addresses by which the pool may miss a fixed target before it calls EC2. The default is 0.
release_delay: Seconds that a surplus must last before it goes back. The default is 0.
cooldown: Seconds before a released address is handed out again or returned. The default is 30.
max_eni: The most ENIs on the instance, the primary and other people's included. Those of named pools do not count.
max_addresses: The most IPv4 addresses in the pool. With IPv6 alone it is the most leases, and the default is 4096.
exclude_addresses:
  - IPv4 addresses or CIDRs that the pool never leases. One that is on the node already stays there.
  - In a subnet that has an excluded range, the pool asks EC2 for other addresses by name. If EC2 gives it an
    excluded address all the same, that address goes back at once.
adopt_addresses:
  - Addresses or CIDRs on the primary ENI that the pool takes over although it did not ask for them, such as those
    that aws-node left. Any other may be someone's failover address, and is left alone.
subnets:
  - Where containers' addresses come from, in order. Each entry is a subnet id, or a mapping of tags in which V(*)
    matches any text.
  - Subnets of another zone or Outpost are passed over. Tags are looked up again while the node runs.
  - The default is the primary ENI's subnet. An ENI in any other subnet serves new containers only when the node can get
    no other, and one of the pool's is replaced once no lease uses it.
security_groups:
  - The ids of every new container's security groups. By default they are the primary ENI's, and follow a change there.
  - The pool's ENIs are given these groups. A primary ENI that has others serves no new container.
tags: Further tags for the pool's ENIs.
pools:
  - Named pools, as a mapping from each name to its options. Each has ENIs of its own, and is a network of that name.
    The other options describe the pool C(default), and a named pool inherits none of them.
  - A pool takes C(security_groups), C(subnets), C(tags), C(mode), C(prefix_fallback), C(selection), C(policy), the four
    targets, C(max_idle_addresses), C(max_deviation), C(release_delay) and C(max_addresses), which mean what they do
    here. Its C(max_eni) counts only its own ENIs.
  - Its C(namespaces) are the Kubernetes or Nomad namespaces whose workloads get it. Those of others cannot have it.
  - Its C(tuning) is that of its containers, in the form of a network's.
  - Unless a target asks for addresses, a pool has an ENI only while it is in use.
reserved_addresses:
  - IPv4 addresses that follow a container from node to node. A node has one only while a container that asks for it
    runs there. M(vpcnet.cni.address_reservation) keeps EC2 from giving them to others.
  - Each entry has an C(address). Its C(owner) is a container's name as C(vpcnet status) shows it. That container gets
    the address without asking, and others are refused it, where the runtime names its containers.
  - Its C(pool) is C(default) unless it is given. Its C(elastic_ip) is the allocation id of an Elastic IP, under which
    the container sends and receives.
  - With C(allow_reassignment), a start takes the address from another node that has it. Otherwise it is refused.
tcp_established_timeout:
  - For how many seconds, from 60 to 432000, EC2 tracks a container's idle TCP connection. By default it is as on the
    primary ENI.
udp_stream_timeout:
  - The same for UDP flows that have had more than one request and reply, from 60 to 180 seconds.
udp_timeout: The same for all other UDP flows, from 30 to 60 seconds.
ena_express: Whether containers use ENA Express. By default they do if the primary ENI does.
ena_express_udp: Whether they use ENA Express for UDP too. By default they follow the primary ENI.
use_primary_eni:
  - Whether containers get addresses of the primary ENI, which the pool never changes otherwise.
  - Unless it is set, they do if that ENI has the declared subnet, timeouts and ENA Express, and else only when the node
    can get no other. With V(true) those may differ. Its security groups never may.
prefix_fallback: Whether prefix mode takes single addresses while no subnet has a free /28. The default is V(true).
fleet: The tag C(vpcnet:fleet) of the pool's ENIs, by which a sweep finds them. The default is V(default).
refill:
  - Who calls EC2. With V(node), the default, the agent refills the pool as containers come and go.
  - With V(controller) the node needs no credentials, and the pool changes only during a play. That needs fixed
    targets, and boto3 and credentials on the controller.
mtu: The MTU of the ENIs and of both ends of new containers' links. The default is the primary ENI's.
link_prefix:
  - Name the node's end of a new pod's link as aws-node does, with this prefix and a hash of the pod's namespace and
    name. Calico's policy mode needs that.
  - Unless it is set, names start with C(vpcn-), or after a takeover with aws-node's prefix.
mark_mask:
  - The five neighbouring bits of the packet mark that choose an ENI, such as V(0x7c) beside Cilium.
  - Unless it is set, the node keeps the bits that it has, at first V(0xf80), until another routing rule uses them.
snat:
  - Whether IPv4 traffic that leaves the VPC is translated to the node's primary address and sent by the primary ENI.
    What the node routes into a tunnel gets the node's address there. The default is V(true). IPv6 is never translated.
snat_exclude_cidrs: IPv4 destinations outside the VPC that see the container's own address, such as peered VPCs
  and the far ends of tunnels.
source_guard: Whether packets that a container sends from another's address are dropped. The default is V(true). With
  named pools, V(false) allows only the default pool's containers, and only IPv4 sources outside the VPC.
metadata_guard: Whether containers and named leases' guests are kept from the node's metadata service. Unless it is set,
  they are, except on a node that was taken over from aws-node.
open_firewall: Whether to let containers' traffic through a firewall of yours that drops forwarded packets, in iptables,
  ufw, nftables or firewalld. Docker's own policy is opened either way. The default is V(false).
metrics_textfile: A C(.prom) file for node_exporter's textfile collector, which the agent keeps current.
metrics_listen: Where the agent serves Prometheus metrics, as C(address:port), or a port alone for loopback.
""")
_ADDED = {"pools": "0.3.0", "reserved_addresses": "0.3.0"} | dict.fromkeys(
    (
        *("ip_families", "link_prefix", "mark_mask", "open_firewall", "ena_express", "ena_express_udp"),
        *("tcp_established_timeout", "udp_stream_timeout", "udp_timeout"),
    ),
    "0.2.0",
)


def _documented(name: str) -> dict[str, object]:
    since = {"version_added": _ADDED[name]} if name in _ADDED else {}
    return {"description": _DESCRIPTIONS[name], **SETTINGS[name], **since}


class ModuleDocFragment:
    DOCUMENTATION = json.dumps({"options": {name: _documented(name) for name in SETTINGS}})
