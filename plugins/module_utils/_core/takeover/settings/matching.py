"""The variables with which new pods get what aws-node gave them.

aws-node's environment is the better witness, but it is gone when the takeover runs. So whatever the rest of the
evidence would call for gets a variable in any case, and those printed beside a running aws-node suffice later.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from ...ip_addresses import overlaps, size, within
from ...pool.addresses import members
from ...pool.steps import DescribedEni, Subnet
from .evidence import JUMBO, Evidence

POD_MTU = "container_tuning"
_DISCOVERY_TAG, _FOR_CLUSTER = "kubernetes.io/role/cni", "cni.networking.k8s.aws/cluster/"
_CLUSTER_TAG, _CREATED_AT = "cluster.k8s.amazonaws.com/name", "node.k8s.amazonaws.com/createdAt"
# How the tags begin that say whose an ENI is, and come from no setting.
_BOOKKEEPING = ("node.k8s.amazonaws.com/", "eks:eni:owner", "aws:", "vpcnet:")


@dataclass(frozen=True)
class Match:
    option: str  # the variable, without its prefix
    value: Any  # None if only the cluster knows it
    reason: str
    is_needed: bool = True  # unless the variable is set, new pods differ from aws-node's


@dataclass(frozen=True)
class TheirNode:
    evidence: Evidence
    primary: DescribedEni
    further: Sequence[DescribedEni]  # the other ENIs that aws-node manages
    subnets: Sequence[Subnet]  # all in the node's zone

    def matches(self) -> list[Match]:
        parts = (self._placement(), self._eni_options(), self._mtus(), self._translation(), self._tags(), self._sizes())
        reason = "aws-node let pods reach the metadata service, and so the node's IAM role. Use true to end that."
        return [*(match for part in parts for match in part), Match("metadata_guard", False, reason, is_needed=False)]

    def obstacles(self) -> Iterator[str]:
        """What no variable gives."""
        translation = self.evidence.translation
        if translation is None:
            return
        if not translation.has_random_ports:
            yield (
                "aws-node keeps the source ports of what it translates, and the pool draws them at random: "
                "take AWS_VPC_K8S_CNI_RANDOMIZESNAT=none out of aws-node's settings first"
            )
        # What the pool translates goes the node's own way, which is all that this setting is for.
        for cidr in self.evidence.service_cidrs:
            if not translation.is_on or overlaps(cidr, translation.spared):
                yield (
                    f"aws-node sends pods' traffic to {cidr} by the main table with their own addresses, and the pool "
                    "would send it by their own ENIs: take it out of aws-node's AWS_EXTERNAL_SERVICE_CIDRS first"
                )

    @cached_property
    def _newest(self) -> DescribedEni:
        """aws-node leaves an ENI as it made it, so the newest shows the settings in force."""
        return max(self.further, key=lambda eni: (eni.tags.get(_CREATED_AT, ""), eni.device), default=self.primary)

    @cached_property
    def _seems_custom(self) -> bool:
        """Custom networking gives pods a subnet and groups of their own, and puts no address on the primary ENI."""
        if self._newest.groups != self.primary.groups:
            return True
        return not self.primary.cidrs and (not self.further or self._newest.subnet != self.primary.subnet)

    @cached_property
    def _is_custom(self) -> bool:
        said = self._switch("AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", default=False)
        return self._seems_custom if said is None else said or self._newest.groups != self.primary.groups

    @cached_property
    def _discovered(self) -> list[str]:
        """The subnets that are tagged for aws-node's subnet discovery."""
        cluster, found = self._newest.tags.get(_CLUSTER_TAG), []
        for subnet in self.subnets:
            clusters = [key.removeprefix(_FOR_CLUSTER) for key in subnet.tags if key.startswith(_FOR_CLUSTER)]
            is_near = subnet.outpost == self._own_subnet.outpost
            if is_near and subnet.tags.get(_DISCOVERY_TAG, "0") != "0" and (not clusters or cluster in clusters):
                found.append(subnet.id)
        return sorted(found)

    @cached_property
    def _own_subnet(self) -> Subnet:
        own = (subnet for subnet in self.subnets if subnet.id == self.primary.subnet)
        return next(own, Subnet(self.primary.subnet, "", 0))

    @cached_property
    def _uses_primary(self) -> bool:
        is_excluded = self._own_subnet.tags.get(_DISCOVERY_TAG) == "0" and not self.primary.cidrs
        return not (self._is_custom or is_excluded)

    def _placement(self) -> Iterator[Match]:
        own, newest = self.primary.subnet, self._newest
        in_use = [eni.subnet for eni in self.further]
        discovered = [] if self._switch("ENABLE_SUBNET_DISCOVERY", default=True) is False else self._discovered
        if self._is_custom and not self.further:
            reason = "aws-node has no ENI for pods yet. Take this from the node's ENIConfig, or use [] if it has none."
            yield Match("subnets", None, reason)
            yield Match("security_groups", None, reason)
            yield Match("use_primary_eni", False, "aws-node gave pods no address of the primary ENI.")
            return
        if self._is_custom and newest.subnet not in discovered:
            subnets = [newest.subnet]
        else:
            subnets = list(dict.fromkeys([*([own] if self._uses_primary else []), *in_use, *discovered]))
        may_seem_so = self._seems_custom or {own, *in_use, *self._discovered} != {own}
        if may_seem_so or not self._uses_primary:
            yield Match("subnets", subnets, "aws-node took pods' addresses from these subnets.", subnets != [own])
        if newest.groups != self.primary.groups or (self._seems_custom and not self.further):
            yield Match("security_groups", list(newest.groups), "aws-node gave pods these security groups.")
        if not self._uses_primary:
            yield Match("use_primary_eni", False, "aws-node gave pods no address of the primary ENI.")
        elif may_seem_so or any(self._eni_options()):
            yield Match("use_primary_eni", True, "aws-node gave pods addresses of the primary ENI.", is_needed=False)

    def _eni_options(self) -> Iterator[Match]:
        """The pool's ENIs follow the primary one, unless a variable says otherwise."""
        newest, primary = self._newest, self.primary
        for name, seconds in asdict(newest.timeouts).items():
            if seconds and seconds != getattr(primary.timeouts, name):
                yield Match(f"{name}_timeout", seconds, f"{newest.id} tracks pods' idle connections for so long.")
        express, is_alone = newest.ena_express, self._seems_custom or not self._uses_primary
        if express != primary.ena_express and (express.enabled or is_alone):
            yield Match("ena_express", express.enabled, f"{newest.id} has this setting of ENA Express.")
            if express.enabled:
                yield Match("ena_express_udp", express.udp, "The same for UDP.")

    def _mtus(self) -> Iterator[Match]:
        """DHCP sets the primary ENI's again at each boot, and some systems do at each renewal."""
        mtus = self.evidence.mtus
        of_primary = mtus.get(self.primary.id, JUMBO)
        of_enis = mtus.get(self._newest.id, of_primary)
        yield Match("mtu", of_enis, "aws-node gave the ENIs this MTU.", is_needed={of_enis, of_primary} != {JUMBO})
        if self.evidence.pod_mtu not in (None, of_enis):
            yield Match(POD_MTU, {"mtu": self.evidence.pod_mtu}, "aws-node gave pods this MTU.")

    def _translation(self) -> Iterator[Match]:
        translation = self.evidence.translation
        if translation is None:
            reason = "aws-node's firewall rules are gone. Use false if it had AWS_VPC_K8S_CNI_EXTERNALSNAT=true."
            yield Match("snat", True, reason)
        elif not translation.is_on:
            yield Match("snat", False, "aws-node did not translate traffic that leaves the VPC.")
        elif spared := [cidr for cidr in translation.spared if not _is_inside(cidr, self.evidence.vpc_cidrs)]:
            yield Match("snat_exclude_cidrs", spared, "aws-node did not translate traffic to these destinations.")

    def _tags(self) -> Iterator[Match]:
        """aws-node tags the primary ENI too, but that one also has the tags of the instance's launch."""
        found = _without_bookkeeping(self._newest.tags)
        for eni in self.further:
            found = {key: value for key, value in found.items() if eni.tags.get(key) == value}
        environment = self.evidence.environment
        if environment is None:
            whose = "aws-node's ENIs have" if self.further else "aws-node has made no ENI yet. The primary one has"
            if found:
                yield Match("tags", found, f"{whose} these tags.")
            return
        said = {_CLUSTER_TAG: environment["CLUSTER_NAME"]} if environment.get("CLUSTER_NAME") else {}
        with suppress(ValueError, AttributeError):  # aws-node passes over a value that it cannot read, too
            said.update(_without_bookkeeping(json.loads(environment.get("ADDITIONAL_ENI_TAGS", "{}"))))
        if found or said:
            wanted = {**found, **said} if self.further else said
            yield Match("tags", wanted, "aws-node gave its ENIs these tags.", bool(wanted))

    def _sizes(self) -> Iterator[Match]:
        """A pod cannot tell how many addresses are kept ready, so no target is needed."""
        has_prefixes = any(len(members(cidr)) > 1 for eni in (self.primary, *self.further) for cidr in eni.cidrs)
        said = self._switch("ENABLE_PREFIX_DELEGATION", default=False)
        is_prefix = has_prefixes if said is None else said
        if is_prefix:
            yield Match("mode", "prefix", "aws-node took /28 prefixes, and single addresses serve fewer pods.")
        elif has_prefixes:
            yield Match("mode", "secondary", "aws-node no longer takes prefixes.", is_needed=False)
        names = {"WARM_IP_TARGET": 0, "MINIMUM_IP_TARGET": 0}  # each with the value that says nothing
        if not any(map(self._number, names)):
            names = {"WARM_PREFIX_TARGET" if is_prefix else "WARM_ENI_TARGET": 1}
        for name, usual in {**names, "MAX_ENI": 0, "IP_COOLDOWN_PERIOD": 30}.items():
            if (number := self._number(name)) not in (None, usual):
                option = "cooldown" if name == "IP_COOLDOWN_PERIOD" else name.lower()
                yield Match(option, number, f"aws-node has {name}={number}. This one may be left out.", False)

    def _switch(self, name: str, *, default: bool) -> bool | None:
        """As Go reads it. None if aws-node is not there to ask."""
        if self.evidence.environment is None:
            return None
        word = self.evidence.environment.get(name, "").lower()
        return word in ("1", "t", "true") or (default and word not in ("0", "f", "false"))

    def _number(self, name: str) -> int | None:
        text = (self.evidence.environment or {}).get(name, "")
        return int(text) if text.isdecimal() else None


def _without_bookkeeping(tags: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in sorted(tags.items()) if not key.lower().startswith(_BOOKKEEPING)}


def _is_inside(cidr: str, others: Sequence[str]) -> bool:
    return any(within(cidr, (other,)) and size(cidr) <= size(other) for other in others)
