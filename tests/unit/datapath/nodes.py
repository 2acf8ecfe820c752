"""Nodes to make plans for: a pool, its settings, and a kernel in which nothing is ours yet."""

from dataclasses import dataclass, field, replace

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath import host_settings, plan
from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.model import KernelState, Others
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.links import Link
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import (
    Block,
    Eni,
    Identity,
    Lease,
    NodeState,
    Owner,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import Subnet

IDENTITY = Identity("i-1", "m5.large", vpc_cidrs=("10.0.0.0/16",))
SUBNETS = {
    "subnet-a": Subnet("subnet-a", "10.0.0.0/20", 4000, ipv6_cidr="2001:db8:0:a::/64"),
    "subnet-b": Subnet("subnet-b", "100.64.0.0/20", 4000),
}
METADATA = "169.254.169.254", 80

PRIMARY = Eni("eni-0", "primary", "02:00:00:00:00:00", "10.0.0.5", "subnet-a", device=0)
SECOND = Eni("eni-1", "pool", "02:00:00:00:00:01", "10.0.1.5", "subnet-a", device=1)
THIRD = Eni("eni-2", "pool", "02:00:00:00:00:02", "10.0.2.5", "subnet-a", device=2)
DUAL_STACK = {"ip_families": ["ipv4", "ipv6"]}


@dataclass(frozen=True)
class Node:
    state: NodeState
    options: dict
    kernel: KernelState  # with every sysctl of the host
    nftables: dict = field(default_factory=dict)  # our tables, by family

    @property
    def settings(self):
        return settings.parse(self.options)

    @property
    def observed(self):
        """The kernel as a repair sees it, which reads only the sysctls that it is told to."""
        links = self.kernel.links
        paths = host_settings.sysctl_paths(self.state, plan.eni_links(self.state, links), links)
        sysctls = {path: value for path, value in self.kernel.sysctls.items() if path in paths}
        digests = {family: table.digests for family, table in self.nftables.items()}
        return replace(self.kernel, sysctls=sysctls, firewall=digests)

    def fixes(self):
        return plan.fixes(self.state, self.settings, self.observed)

    def claims(self):
        return plan.claims_of(self.state, self.settings, self.observed)

    def with_options(self, **options):
        return replace(self, options={**self.options, **options})

    def with_pool(self, **changes):
        return replace(self, state=replace(self.state, **changes))

    def with_kernel(self, **changes):
        return replace(self, kernel=replace(self.kernel, **changes))

    def with_others(self, **uses):
        return self.with_kernel(others=Others(**uses))

    def with_sysctls(self, values):
        return self.with_kernel(sysctls={**self.kernel.sysctls, **values})

    def with_link(self, name, **changes):
        """Changes the link, or adds it."""
        links = self.kernel.links
        found = links.get(name) or _link(100 + len(links), name)
        return self.with_kernel(links={**links, name: replace(found, **changes)})

    def without_link(self, name):
        """The kernel takes a link's addresses and routes along."""
        return self.with_kernel(
            links={other: link for other, link in self.kernel.links.items() if other != name},
            addresses=frozenset(address for address in self.kernel.addresses if address.link != name),
            routes=frozenset(route for route in self.kernel.routes if route.link != name),
        )


def node(enis=(PRIMARY,), blocks=(), leases=(), **options):
    """Device N is the link ethN, with the index N + 2. Forwarding is off, and the check of sources is strict."""
    parsed = settings.parse(options)
    subnets = {eni.subnet: SUBNETS[eni.subnet] for eni in enis}
    pool = NodeState(
        IDENTITY,
        enis={eni.id: eni for eni in enis},
        blocks={each.cidr: each for each in blocks},
        leases={lease.address: lease for lease in leases},
        subnets=subnets,
        ip_families=parsed.ip_families,
        link_prefix=parsed.link_prefix or "",
    )
    links = {"lo": _link(1, "lo")}
    for eni in enis:
        link = replace(_link(eni.device + 2, f"eth{eni.device}"), mac=eni.mac)
        links[link.name] = link if eni.role == "primary" else replace(link, up=False, mtu=1500)
    for lease in leases:
        if lease.link and lease.link not in links:
            alias = str(lease.owner) if lease.is_container else ""
            links[lease.link] = replace(_link(100 + len(links), lease.link), alias=alias)
    return Node(pool, options, KernelState(links, sysctls=_sysctls_at_boot(links), metadata=METADATA))


def block(cidr, eni, state="held"):
    return Block(cidr, eni.id, state)


def container(link, *addresses):
    return Lease("container", Owner(f"id-{link}", "vpcnet", "eth0"), addresses, 0.0, link)


def named(name, address, link=""):
    return Lease("named", Owner(name), (address,), 0.0, link)


def two_enis(**options):
    """A container on each."""
    return node(
        [PRIMARY, SECOND],
        [block("10.0.0.7/32", PRIMARY), block("10.0.1.7/32", SECOND)],
        [container("vpcn-a", "10.0.0.7"), container("vpcn-b", "10.0.1.7")],
        **options,
    )


def dual_stack(**options):
    """One container, on the second ENI."""
    return node(
        [PRIMARY, SECOND],
        [block("10.0.1.7/32", SECOND), block("2001:db8:0:a:2::/80", SECOND)],
        [container("vpcn-b", "10.0.1.7", "2001:db8:0:a:2::7")],
        **DUAL_STACK,
        **options,
    )


def _link(index, name):
    return Link(index, name, "", mtu=9001, txqlen=1000, up=True, promisc=False, allmulti=False, alias="")


def _sysctls_at_boot(links):
    sysctls = {"net/ipv4/ip_forward": "0"}
    for name in ("all", *links):
        sysctls[f"net/ipv4/conf/{name}/forwarding"] = "0"
        sysctls[f"net/ipv4/conf/{name}/rp_filter"] = "0" if name == "all" else "1"
        sysctls[f"net/ipv6/conf/{name}/forwarding"] = "0"
        sysctls[f"net/ipv6/conf/{name}/accept_ra"] = "1"
        sysctls[f"net/ipv6/conf/{name}/accept_dad"] = "1"
    return sysctls
