"""The pods that run on a node, by the kernel. aws-node's and the runtime's records only say whose each link is."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..aws_node import checkpoint, formats, state
from ..aws_node.formats import Allocation
from ..datapath import plan
from ..datapath.linux import routing
from ..errors import VpcnetError
from ..kernel.links import Link
from ..node import aws_node_traces
from ..pool import link_names
from ..pool.model import Lease, Owner

_CACHED_RESULTS = Path("/var/lib/cni/results")
_INTERFACE = "eth0"


@dataclass(frozen=True)
class Pod:
    lease: Lease
    link: Link
    is_ours: bool  # its link has our alias

    @property
    def is_known(self) -> bool:
        """Whether its container's id is, so that its DEL can be recognised."""
        return self.lease.owner.name != self.link.name


def find(network: str, prefix: str, listed: Sequence[Allocation]) -> list[Pod]:
    """`listed` are the checkpoint's entries."""
    links = routing.node_links()
    ours = {pod.link.name: pod for pod in of_ours(prefix)}
    cached, routed = list(_cached_results(network)), aws_node_traces.routed_addresses()
    pods = []
    for name, link in sorted(links.items()):
        if link_names.prefix_of(name) != prefix:
            continue
        # The runtime's record ends with the pod's DEL, while the checkpoint goes stale once aws-node has stopped.
        claims = [each for cached_link, each in cached if cached_link == name]
        claims += [each for each in listed if not each.is_ipv6 and _is_about(each, name)]
        addresses = [address for address, through in routed.items() if through == name]
        if name in ours:
            lease = ours[name].lease
            label = next((each.pod for each in claims if each.pod and each.owner == lease.owner), "")
            pods.append(Pod(replace(lease, label=label), link, True))
        else:
            # A link without a route may have a stale record of an address that another has by now.
            claims = [each for each in claims if routed.get(each.address, name) == name]
            pods.append(Pod(_lease(name, network, addresses, claims), link, False))
    return pods


def of_ours(prefix: str) -> list[Pod]:
    """Those whose links have our alias."""
    links = routing.node_links()
    running = plan.running(routing.links_to_owners(links), time.time())
    return [Pod(lease, links[lease.link], True) for lease in running if link_names.prefix_of(lease.link) == prefix]


def checkpoints() -> tuple[list[Allocation], list[str]]:
    """The entries of all that can be read, and a warning for each that cannot."""
    listed, warnings = [], []
    for path in state.checkpoints():
        try:
            listed += formats.allocations(path.read_bytes())
        except (OSError, ValueError) as error:
            warnings.append(f"{path} cannot be read ({error}), so the kernel and the runtime's records stand in for it")
    return listed, warnings


def _is_about(entry: Allocation, link: str) -> bool:
    by_id = link_names.of_pod(link_names.prefix_of(link), str(entry.owner))
    return checkpoint.names_link(entry.pod, link) or link == by_id


def _lease(link: str, network: str, addresses: Sequence[str], claims: Sequence[Allocation]) -> Lease:
    """A record counts only if it agrees with the route. The DEL of a wrong owner would cut the pod off."""
    addresses = addresses or sorted({each.address for each in claims})
    if len(addresses) != 1:
        found = f"has the addresses {', '.join(addresses)}" if addresses else "has no route, and no record names it"
        raise VpcnetError(
            f"the link {link} {found}, so its pod's address is unknown. If aws-node was stopped just as that pod "
            f"started, delete the pod, or delete the link with `ip link delete {link}`"
        )
    claim = next((each for each in claims if each.address == addresses[0] and each.owner.name), None)
    label = next((each.pod for each in claims if checkpoint.names_link(each.pod, link)), "")
    owner = Owner(claim.owner.name if claim else link, network, _INTERFACE)
    return Lease("container", owner, (addresses[0],), (claim.since if claim else 0) or time.time(), link, label)


def _cached_results(network: str) -> Iterator[tuple[str, Allocation]]:
    """What containerd and CRI-O keep of each ADD, the newest first, with the node's end of its link."""
    found = []
    for path in _CACHED_RESULTS.glob(f"{network}-*-{_INTERFACE}"):
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            cached = json.loads(path.read_bytes())
            arguments, result = dict(cached.get("cniArgs") or ()), cached["result"]
            names = [arguments.get("K8S_POD_NAMESPACE"), arguments.get("K8S_POD_NAME")]
            pod = "/".join(name for name in names if name)
            owner, address = Owner(cached["containerId"], network, _INTERFACE), result["ips"][0]["address"]
            entry = Allocation(owner, address.partition("/")[0], pod, path.stat().st_mtime)
            found.append((result["interfaces"][0]["name"], entry))
    yield from sorted(found, key=lambda each: -each[1].since)
