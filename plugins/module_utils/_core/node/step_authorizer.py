"""The controller's check of each step that a node asks for. It trusts only the inventory and EC2's answers."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ..errors import VpcnetError
from ..ip_addresses import overlaps
from ..pool import tags
from ..pool.calls.resync import from_description
from ..pool.model import Identity, NodeState
from ..pool.planning import eni_options, subnets
from ..pool.settings import Settings
from ..pool.steps import (
    AssignIpv4,
    AssignIpv6,
    Attach,
    Create,
    Delete,
    DeleteOnTermination,
    Describe,
    DescribedEni,
    DescribeSubnets,
    Detach,
    Locate,
    Outcome,
    RemoveTags,
    SetEnaExpress,
    SetGroups,
    SetTags,
    SetTimeouts,
    Step,
    Subnet,
    Unassign,
    UnassignReserved,
    describe_step,
)


@dataclass
class StepAuthorizer:
    instance_id: str
    settings: Settings
    enis: dict[str, DescribedEni] = field(default_factory=dict)  # the primary and the pool's
    subnets: dict[str, Subnet] = field(default_factory=dict)
    assigned: set[str] = field(default_factory=set)  # the blocks that EC2 gave in this run

    def check(self, step: Step) -> None:
        if not self._allows(step):
            raise VpcnetError(
                f"the node asked to {describe_step(step)}, which is not for {self.instance_id} or against its "
                "settings: check this host's instance_id, ip_families, subnets, security_groups, tags, fleet, "
                "pools, timeouts and ena_express in the inventory"
            )

    def learn(self, step: Step, outcome: Outcome) -> Outcome:
        """Returns what the node may see of the outcome: nothing about the ENIs of other instances."""
        visible = tuple(eni for eni in outcome.enis if eni.instance_id == self.instance_id or self._is_pool(eni))
        self.enis.update((eni.id, eni) for eni in visible if self._is_pool(eni) or eni.is_primary)
        for eni in outcome.enis:
            if eni not in visible:
                self.enis.pop(eni.id, None)
        self.subnets.update((subnet.id, subnet) for subnet in outcome.subnets)
        self.assigned.update(outcome.cidrs)
        if isinstance(step, Create) and outcome.enis:
            self.assigned.update(outcome.enis[0].cidrs)
        if isinstance(step, Attach) and outcome.attachment:
            self.enis[step.eni] = replace(self.enis[step.eni], attachment=outcome.attachment)
        return replace(outcome, enis=visible)

    @property
    def _primary(self) -> DescribedEni | None:
        return next((eni for eni in self.enis.values() if eni.is_primary), None)

    def _is_pool(self, eni: DescribedEni) -> bool:
        return tags.of_pool(eni.tags, self.instance_id) and eni.instance_id in ("", self.instance_id)

    def _allows(self, step: Step) -> bool:
        primary = self._primary
        if isinstance(step, Describe):
            return step.instance_id == self.instance_id
        if primary is None or isinstance(step, Locate):
            return False
        if isinstance(step, DescribeSubnets):
            return (step.vpc_id, step.zone) == (primary.vpc_id, primary.zone)
        if isinstance(step, Create):
            return self._allows_creation(step, primary)
        eni = self.enis.get(step.eni)
        if eni is None:
            return False
        if isinstance(step, Unassign):
            return all(self._allows_return(cidr, eni) for cidr in step.cidrs)
        if isinstance(step, UnassignReserved):  # from before refill was changed
            return self._allows_return(step.address, eni)
        if isinstance(step, AssignIpv4):
            return True
        if isinstance(step, AssignIpv6):
            return self.settings.ipv6
        if eni is primary:
            return False
        if isinstance(step, Attach):
            return step.instance_id == self.instance_id
        if isinstance(step, Detach):
            return step.attachment == eni.attachment
        if isinstance(step, DeleteOnTermination):
            return step.attachment == eni.attachment and step.enabled
        if isinstance(step, SetTimeouts):
            return step.timeouts == eni_options.timeouts(self.settings, primary.timeouts)
        if isinstance(step, SetEnaExpress):
            return step.ena_express == eni_options.ena_express(self.settings, primary.ena_express)
        # The node may have an ENI in any declared pool, and knows better than a tag that somebody has changed.
        if isinstance(step, SetGroups):
            return any(step.groups == eni_options.groups(pool, primary.groups) for pool in self.settings.pools.values())
        if isinstance(step, SetTags):
            names = (*self.settings.pools, tags.pool_name(eni.tags))
            return any(step.tags.items() <= eni_options.declared_tags(self.settings, name).items() for name in names)
        if isinstance(step, RemoveTags):
            declared = eni_options.declared_tags(self.settings, tags.pool_name(eni.tags))
            keys = set(step.keys) - {tags.POOL}
            return bool(step.keys) and not any(key in declared or key.startswith(tags.OURS) for key in keys)
        return isinstance(step, Delete)

    def _allows_return(self, cidr: str, eni: DescribedEni) -> bool:
        """An excluded block goes back only if EC2 has just chosen it for the pool."""
        kept = eni.elastic if cidr in self.assigned else (*self.settings.exclude_addresses, *eni.elastic)
        return not overlaps(cidr, kept)

    def _allows_creation(self, step: Create, primary: DescribedEni) -> bool:
        settings = self.settings
        pool = settings.pools.get(step.pool)
        if pool is None:
            return False
        enis = {primary.id: from_description(primary, self.instance_id)}
        permitted = subnets.permitted(NodeState(Identity("", ""), enis=enis, subnets=self.subnets), settings, pool)
        ours = tags.for_pool(step.pool, settings.fleet, self.instance_id, 0)
        return (
            step.subnet in {subnet.id for subnet in permitted}
            and (settings.ipv6 or not step.ipv6)
            and step.groups == eni_options.groups(pool, primary.groups)
            and step.timeouts == eni_options.timeouts(settings, primary.timeouts)
            and {**step.tags, tags.CREATED_AT: ours[tags.CREATED_AT]} == {**pool.tags, **ours}
        )
