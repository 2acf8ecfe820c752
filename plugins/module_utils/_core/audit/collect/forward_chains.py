"""Read other people's forward chains, from nftables and from both back ends of iptables."""

from __future__ import annotations

import ipaddress
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...datapath import firewall, plan
from ...datapath.model import KernelState
from ...errors import KernelError
from ...pool.model import LINK_PREFIX, Pool
from ..checks import forwarding
from ..checks.forwarding import Packet, Table

_Run = Callable[[Sequence[str]], tuple[int, str, str]]
_NEXT_LINK = f"{LINK_PREFIX}aaaaaaaaaa"  # stands for the link of a container that has yet to start
_LEGACY_TABLES = Path("/proc/net/ip_tables_names")


def tables(run: _Run) -> Iterator[Table]:
    """Only tables with a forward chain are listed, since kube-proxy's others can have a million rules."""
    chains = [item["chain"] for item in _nft(run, "chains") if item.get("chain", {}).get("hook") == "forward"]
    for family, name in dict.fromkeys((chain["family"], chain["table"]) for chain in chains):
        if family not in ("ip", "inet") or (family, name) == ("ip", firewall.NAME):
            continue
        # nft's JSON leaves out iptables' own matches and targets, such as REJECT.
        saved = _saved(run, "iptables-nft-save") if (family, name) == ("ip", "filter") else ""
        table = forwarding.from_iptables("iptables", saved)
        yield table if table.policies else forwarding.from_nft(f"{family} {name}", _nft(run, "table", family, name))
    # Asking the legacy back end for a table that does not exist would create it.
    with suppress(OSError):
        if "filter" in _LEGACY_TABLES.read_text().split():
            yield forwarding.from_iptables("iptables-legacy", _saved(run, "iptables-legacy-save"))


def packets(pool: Pool, kernel: KernelState) -> list[Packet]:
    """Between each container, and the next to start, and another host of its subnet, both ways."""
    links = plan.eni_links(pool, kernel.links)
    found = []
    for block in pool.blocks.values():
        if block.exists and block.eni in links:
            subnet = ipaddress.ip_network(pool.subnets[pool.enis[block.eni].subnet].cidr)
            leased = [pool.leases[address] for address in block.addresses if address in pool.leases]
            ends = {lease.address: lease.link for lease in leased if lease.is_container}
            for address, veth in (ends or {block.addresses[0]: _NEXT_LINK}).items():
                eni, peer = links[block.eni].name, str(subnet[2])
                found += [Packet(veth, eni, address, peer), Packet(eni, veth, peer, address)]
    return found


def _nft(run: _Run, *what: str) -> list[dict[str, Any]]:
    status, stdout, stderr = run(["nft", "--json", "list", *what])
    if status:
        raise KernelError(f"cannot list nftables {' '.join(what)}: {stderr.strip()}")
    return list(json.loads(stdout)["nftables"])


def _saved(run: _Run, program: str) -> str:
    return run([program, "-t", "filter"])[1]
