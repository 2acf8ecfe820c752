"""Look at a node that aws-node has served, and refuse what the pool cannot carry. Nothing is changed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..aws_node import record, state
from ..aws_node.formats import Allocation
from ..aws_node.record import Takeover
from ..datapath.linux import routing
from ..datapath.model import BY_MARK, MAIN
from ..errors import VpcnetError
from ..install.cni import directory
from ..install.cni.conflist import PORTMAP, Conflist
from ..install.cni.desired_config import FILENAME
from ..ip_addresses import within
from ..messages import IDENTIFIER
from ..node import aws_node_traces, repair
from ..node.aws_node_traces import MARK
from ..pool import link_names, tags
from ..pool.addresses import members
from ..pool.settings import Settings
from ..pool.steps import DescribedEni
from . import pods, their_firewall, their_routing
from .pods import Pod

_EGRESS_PLUGIN = "egress-cni"
_USUAL = Takeover(record.ADOPTED, "aws-cni", "eni", [{"type": PORTMAP, "capabilities": {"portMappings": True}}])
_MADE_BY_IT = (tags.AWS_NODE_DESCRIPTION, "vpcnet")  # how an ENI's description starts; ours, after a handback
_POLICY_PROGRAMS = Path("/sys/fs/bpf/globals/aws/programs")
_POLICY_OPTION = b"--enable-network-policy=true"


@dataclass(frozen=True)
class Survey:
    takeover: Takeover  # the record that the node is to have
    pods: Sequence[Pod]
    enis: Sequence[DescribedEni]  # those to adopt, the primary first; none if all has been adopted
    unexplained: Mapping[str, str]  # their addresses that the host uses for something else, each with its link
    conflist: directory.Entry | None  # aws-node's, while it is in force
    warnings: Sequence[str]


def look(seen: Sequence[DescribedEni], conf_dir: Path, settings: Settings) -> Survey:
    """`seen` are the instance's ENIs."""
    earlier, conflist = record.load(), _their_conflist(conf_dir)
    listed, warnings = pods.checkpoints()
    refuse(_features(seen, listed, conflist.conflist if conflist else Conflist({})))
    if settings.ipv6 and not (earlier and earlier.phase == record.TAKEN_OVER):
        refuse(["vpcnet_ip_families has ipv6, which vpcnet.cni.site can add once the node is taken over without it"])
    takeover = _described(conflist.conflist) if conflist else earlier or _USUAL
    found, firewall = pods.find(takeover.network, takeover.link_prefix, listed), their_firewall.find()
    theirs = [pod for pod in found if not pod.is_ours]
    if not (earlier or conflist or theirs or firewall or state.checkpoints()):
        raise VpcnetError(f"nothing in {conf_dir} or on this node comes from aws-node: run vpcnet.cni.site on it")
    is_back = bool(conflist or theirs or firewall) or aws_node_traces.has_left_rules() or any(map(_is_left, seen))
    is_new = earlier is None or earlier.phase != record.TAKEN_OVER or is_back
    enis = _chosen(seen, found) if is_new else []
    unexplained = _unexplained(enis, found)
    ruled = (rule.source or rule.destination for rule in their_routing.rules())
    cidrs = tuple(cidr for eni in enis for cidr in eni.cidrs)
    addresses = {cidr.removesuffix("/32") for cidr in ruled if cidr.endswith("/32") and within(cidr, cidrs)}
    if earlier:
        addresses.update(earlier.addresses)
    takeover = replace(
        takeover,
        phase=record.ADOPTED if is_new else record.TAKEN_OVER,
        firewall={**(earlier.firewall if earlier else {}), **firewall},
        addresses=sorted(addresses),
        service_cidrs=(their_routing.service_cidrs() if is_new else []) or (earlier.service_cidrs if earlier else []),
    )
    if is_new:
        warnings += _doubts(seen, enis, theirs, unexplained)
    return Survey(takeover, found, enis, unexplained, conflist, warnings)


def may_adopt(eni: DescribedEni) -> bool:
    """Whether aws-node may be managing it, or the pool is."""
    is_exempt = eni.tags.get(tags.NO_MANAGE) == "true" or tags.OWNER in eni.tags
    is_plain = eni.kind == "interface" and eni.state == "attached" and not eni.card
    return is_plain and (not is_exempt or tags.of_pool(eni.tags, eni.instance_id))


def was_theirs(eni: DescribedEni) -> bool:
    """Whether aws-node has managed this ENI as one of its further ones."""
    return not eni.is_primary and (tags.AWS_NODE_INSTANCE in eni.tags or tags.OWNER not in eni.tags)


def _is_left(eni: DescribedEni) -> bool:
    """Whether aws-node made it, and the pool has not adopted it."""
    return may_adopt(eni) and eni.description.startswith(tags.AWS_NODE_DESCRIPTION) and tags.OWNER not in eni.tags


def _their_conflist(conf_dir: Path) -> directory.Entry | None:
    entries = directory.entries(conf_dir)
    found = next((entry for entry in entries if entry.conflist.is_aws_nodes), None)
    ahead = [entry for entry in entries if entry.path.name < min(found.path.name if found else FILENAME, FILENAME)]
    if ahead and not ahead[0].conflist.document:
        raise VpcnetError(
            f"{ahead[0].path} is not a JSON object, so what the pods were given is unknown: mend that file"
        )
    if ahead:
        raise VpcnetError(
            f"{ahead[0].path} comes before aws-node's conflist, so another plugin sets this node's pods up: "
            "a node with Multus or a chained CNI cannot be taken over, so drain it and run vpcnet.cni.site"
        )
    return found


def _described(conflist: Conflist) -> Takeover:
    name = conflist.document.get("name")
    if not (isinstance(name, str) and IDENTIFIER.fullmatch(name)):
        refuse([f"aws-node's conflist has the name {name!r}, which no runtime accepts"])
    prefix = conflist.plugins[0].get("vethPrefix") or _USUAL.link_prefix
    if prefix not in link_names.POD_PREFIXES:
        refuse([f"its links start with {prefix}, and only {' and '.join(link_names.POD_PREFIXES)} are known"])
    chained = [plugin for plugin in conflist.plugins[1:] if plugin.get("type") != _EGRESS_PLUGIN]
    return Takeover(record.ADOPTED, conflist.name, prefix, chained)


def refuse(causes: Iterable[str]) -> None:
    if found := list(dict.fromkeys(causes)):
        raise VpcnetError(f"this node cannot be taken over, and nothing was changed: {'; '.join(found)}")


def _features(seen: Sequence[DescribedEni], listed: Sequence[Allocation], conflist: Conflist) -> Iterator[str]:
    for eni in seen:
        if eni.kind in ("trunk", "branch") or eni.description == "aws-k8s-trunk-eni":
            yield f"{eni.id} is a trunk ENI, which the pool cannot carry: use named pools instead"
    for name in routing.node_links():
        if name.startswith("vlan.eth."):
            yield f"the link {name} is a branch ENI's, which the pool cannot carry: use named pools instead"
    egress = (plugin for plugin in conflist.plugins if plugin.get("type") == _EGRESS_PLUGIN)
    if any(each.is_ipv6 for each in listed) or any(str(each.get("enabled")).lower() == "true" for each in egress):
        yield "aws-node gives its pods IPv6 addresses or IPv6 egress"
    for each in listed:
        if each.interfaces > 1:
            yield f"the pod {each.pod or each.owner.short_name} has an interface on each of several network cards"
    if _enforces_policies():
        yield "aws-node's network-policy agent enforces NetworkPolicy here, which would end without a word"
    for rule in their_routing.rules():
        is_of_one_bit = rule.mark == rule.mask and rule.mark.bit_length() and not rule.mark & (rule.mark - 1)
        if (rule.priority, rule.table) == (BY_MARK, MAIN) and is_of_one_bit and rule.mark != MARK:
            yield f"aws-node marks connections with {rule.mark:#x}, and only {MARK:#x} can be kept open"


def _enforces_policies() -> bool:
    """The agent stops with aws-node's pod, but the programs that it has put on pods' links stay."""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if _POLICY_OPTION in path.read_bytes().split(b"\0"):
                return True
    return any(_POLICY_PROGRAMS.glob("*"))


def _chosen(seen: Sequence[DescribedEni], found: Sequence[Pod]) -> list[DescribedEni]:
    """The pool deletes an ENI once it is empty, so it adopts none that somebody else made."""
    chosen = []
    for eni in sorted(seen, key=lambda eni: (eni.card, eni.device)):
        users = [pod.lease.name for pod in found if within(pod.lease.address, eni.cidrs)]
        is_for_pods = eni.description.startswith(_MADE_BY_IT) or tags.of_pool(eni.tags, eni.instance_id)
        if eni.is_primary or (may_adopt(eni) and is_for_pods):
            chosen.append(eni)
        elif users and may_adopt(eni):
            cause = (
                f"the pod {users[0]} has an address of {eni.id}, which aws-node did not make and the pool would delete "
                f"once it is empty. To keep that ENI, tag it {tags.NO_MANAGE}=true and delete its pods. To give it up, "
                f"let its description begin with {tags.AWS_NODE_DESCRIPTION}"
            )
            refuse([cause])
        elif users:
            kind = f"is on network card {eni.card}" if eni.card else f"is of the type {eni.kind}, or is not aws-node's"
            refuse([f"the pod {users[0]} has an address of {eni.id}, which {kind}"])
    if not (chosen and chosen[0].is_primary):
        raise VpcnetError("EC2 does not list this instance's primary ENI: check instance_id and vpcnet_region")
    return chosen


def _unexplained(enis: Sequence[DescribedEni], found: Sequence[Pod]) -> dict[str, str]:
    kernel = repair.observe_routing(None)
    in_use = {**aws_node_traces.routed_addresses(), **{each.local: each.link for each in kernel.addresses}}
    # Of the links that are ours already, the pool has the leases.
    explained = {pod.lease.address for pod in found} | {each.peer for each in kernel.addresses}
    explained |= {each.local for each in kernel.labelled}
    addresses = {address for eni in enis for cidr in eni.cidrs for address in members(cidr)}
    return {address: link for address, link in sorted(in_use.items()) if address in addresses - explained}


def _doubts(
    seen: Sequence[DescribedEni], enis: Sequence[DescribedEni], theirs: Sequence[Pod], unexplained: Mapping[str, str]
) -> Iterator[str]:
    for pod in theirs:
        if not pod.is_known:
            yield f"no record says whose link {pod.link.name} is, so it keeps {pod.lease.address} until the link goes"
    for address, link in unexplained.items():
        yield f"the host uses {address} on {link} for something that is no pod, so no container will get it"
    for eni in seen:
        if eni not in enis and may_adopt(eni) and tags.AWS_NODE_INSTANCE in eni.tags:
            yield f"{eni.id} is left as it is, with its addresses, since aws-node did not make it and no pod uses it"
