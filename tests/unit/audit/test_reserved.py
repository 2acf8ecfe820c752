"""Reserved addresses across a fleet: what is one finding, and above all what is none."""

from dataclasses import replace

import pytest
from unit.nodes_with_pools import NOW, Simulated

from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit import records
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.checks import ec2, pool_state, reserved_on_node
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.collect import ec2_reads, fleet, reserved_reads
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.records import FirstPass, Node, NodeObservation
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.report import audit_json
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2 import calls, subnet_reads
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2.client import Ec2Error
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install import uninstall
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node import fit
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import leasing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.reserved import custody
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import DescribedEni, ElasticIp

DB, ELASTIC = "240.9.0.5", "eipalloc-0123456789abcdef0"
ENTRY = {"address": DB, "owner": "db", "elastic_ip": ELASTIC}
POOL_TAGS = {"vpcnet:owner": "pool", "vpcnet:instance": "i-new"}


class Account:
    """In place of the audit's reads. The address is reserved and free until a test says otherwise."""

    def __init__(self, monkeypatch):
        self.subnets = [subnet_reads.SubnetDetails("subnet-own", "240.0.0.0/8", 99, "vpc-1", "zone-a")]
        self.enis, self.reservations = [], [subnet_reads.Reservation("240.9.0.0/24", "explicit")]
        self.elastic_ips, self.refused, self.asked = [ElasticIp(ELASTIC, "198.51.100.7")], (), []
        self.between_reads = lambda: None
        monkeypatch.setattr(ec2_reads, "connect", lambda connection, role: None)
        monkeypatch.setattr(ec2_reads, "transitions", lambda client, ids, now: {})
        monkeypatch.setattr(reserved_reads.time, "sleep", lambda seconds: self.between_reads())
        for module, name, action, answer in (
            (subnet_reads, "summarise", "DescribeSubnets", lambda _: self.subnets),
            (subnet_reads, "with_enis", "DescribeNetworkInterfaces", self._filled),
            (subnet_reads, "reservations", "GetSubnetCidrReservations", lambda _: self.reservations),
            (calls, "find_elastic_ips", "DescribeAddresses", lambda ids: self.elastic_ips if ids else ()),
        ):
            monkeypatch.setattr(module, name, self._answering(action, answer))

    def _filled(self, subnets):
        return [replace(each, enis=tuple(self.enis)) for each in subnets]

    def _answering(self, action, answer):
        def read(client, argument):
            self.asked.append(action)
            if action in self.refused:
                raise Ec2Error(action, "UnauthorizedOperation", "no")
            return answer(argument)

        return read


@pytest.fixture
def account(monkeypatch):
    return Account(monkeypatch)


def observed(name, entries=(ENTRY,), running=False):
    simulated = Simulated({}, reserved_addresses=list(entries))
    simulated.node = replace(simulated.node, identity=replace(simulated.node.identity, vpc_id="vpc-1"))
    if running:
        simulated.start("default", "db")
    node = pool_state.usage(Node(name, cni="vpcnet", instance_id=f"i-{name}", zone="zone-a"), simulated.snapshots)
    part = reserved_on_node.part_in_fleet(simulated.snapshots, simulated.settings)
    return records.unpack(records.pack(NodeObservation(node, reserving=part)))


def report(*observations, is_whole=True):
    concluded = fleet.Fleet(None).conclude(FirstPass(list(observations)), {}, is_whole=is_whole)
    return audit_json.build(concluded, [], {}, "warning", NOW)


def found(*observations, **options):
    return [(each["rule"], each["severity"]) for each in report(*observations, **options)["findings"]]


def holder(instance_id, *, device=0, cidr=f"{DB}/32", tags=None, service=""):
    state = "attached" if instance_id else "unattached"
    eni = DescribedEni("eni-1", "", "240.0.9.9", "subnet-own", (cidr,), tags=tags or {}, state=state)
    return subnet_reads.SubnetEni(replace(eni, instance_id=instance_id, device=device), service)


def test_a_fleet_without_entries_costs_no_call(account):
    assert (found(observed("a", ()), observed("b", ())), account.asked) == ([], [])


def test_an_address_that_moved_between_the_looks_at_two_nodes_is_no_finding(account):
    account.enis, account.elastic_ips = [holder("i-b")], [ElasticIp(ELASTIC, "198.51.100.7", True, "eni-1", DB)]
    assert found(observed("a", running=True), observed("b", running=True), observed("c")) == []
    assert len(account.asked) == len(set(account.asked)) == 4


@pytest.mark.parametrize(
    ("eni", "is_blocked"),
    [
        (holder("i-a"), False),
        (holder("i-unaudited", device=1, tags=POOL_TAGS), False),
        (holder("i-unaudited", tags={"vpcnet:primary": "true"}), False),
        (holder("i-unaudited"), True),
        (holder("i-without"), True),
        (holder("i-a", device=1), True),
        (holder("", device=-1, tags=POOL_TAGS), True),
        (holder("amazon-elb", device=1, service="network_load_balancer"), True),
        (holder("i-a", cidr="240.9.0.0/28"), True),
    ],
)
def test_only_a_node_with_the_entry_may_hold_the_address(account, eni, is_blocked):
    account.enis = [eni]
    nodes = observed("a"), observed("b"), observed("without", ())
    assert found(*nodes) == [("reserved_address_blocked", "error")] * is_blocked
    account.between_reads = account.enis.clear
    assert found(*nodes) == []


def test_a_fault_of_the_fleet_is_one_finding_whichever_nodes_or_slices_are_audited(account):
    account.reservations, account.elastic_ips = [subnet_reads.Reservation("240.9.0.0/24", "prefix")], []
    a, b, c = map(observed, "abc")
    whole, slices = report(a, b, c), [report(b), report(a, c)]
    assert [each["rule"] for each in whole["findings"]] == ["elastic_ip_elsewhere", "reserved_address_unprotected"]
    for other in (*slices, audit_json.merge(slices, "warning")):
        assert [each["fingerprint"] for each in other["findings"]] == [
            each["fingerprint"] for each in whole["findings"]
        ]


@pytest.mark.parametrize("action", ["GetSubnetCidrReservations", "DescribeNetworkInterfaces", "DescribeSubnets"])
def test_a_read_that_is_refused_is_named_once_and_hides_no_other_finding(account, action):
    account.refused, account.elastic_ips = [action], []
    elsewhere, unread = report(observed("a"), observed("b"))["findings"]
    assert (elsewhere["rule"], unread["rule"]) == ("elastic_ip_elsewhere", "check_failed")
    assert f"ec2:{action}" in unread["remedy"]


@pytest.mark.parametrize(("zone", "severity"), [("zone-a", "error"), ("zone-b", "info")])
def test_a_subnet_that_no_node_uses_is_an_error_only_in_a_zone_that_was_audited(account, zone, severity):
    account.subnets.append(subnet_reads.SubnetDetails("subnet-far", "10.1.0.0/24", 99, "vpc-1", zone))
    account.reservations.append(subnet_reads.Reservation("10.1.0.9/32", "explicit"))
    node = observed("a", ["10.1.0.9"])
    assert found(node) == [("reserved_address_unusable", severity)]
    assert found(node, is_whole=False) == []


def test_reads_that_trail_a_move_say_nothing_of_the_node():
    simulated = Simulated({}, reserved_addresses=[ENTRY], use_primary_eni=False)
    lease = simulated.start("default", "db")

    def against(*extra):
        cidrs = (*(cidr for cidr in simulated.node.blocks if cidr != f"{DB}/32"), *extra)
        eni = DescribedEni("eni-new1", "", "", "", cidrs, (), ("sg-d",), POOL_TAGS, "attached", "i-new", device=1)
        stored = pool_state.stored_addresses(simulated.snapshots)
        return [each.rule.name for each in ec2.compare("i-new", stored, [replace(eni, delete_on_termination=True)])]

    assert against() == []
    simulated.now += 61
    assert (against(), against(f"{DB}/32")) == (["reserved_address_lost"], [])
    simulated.node = leasing.release(simulated.node, lease.owner, simulated.now)
    assert against() == []
    simulated.settle()
    assert against(f"{DB}/32") == []


def test_a_changed_entry_is_one_short_sentence_among_hundreds():
    others = [f"240.8.0.{n}" for n in range(4, 204)]
    stored, declared = (settings.parse({"reserved_addresses": [*others, *own]}) for own in ([], [ENTRY]))
    (symptom,) = pool_state.settings_drift(declared, stored)
    assert symptom.sentence.startswith(
        f"The node has no entry for {DB}, and the inventory has the entry {{address: {DB},"
    )


@pytest.mark.parametrize(
    ("address", "reason"),
    [("10.9.0.5", "outside"), ("240.0.0.2", "AWS keeps"), ("240.0.7.7", "own address"), ("10.1.0.5", ""), (DB, "")],
)
def test_a_play_refuses_only_an_entry_that_no_node_could_serve(monkeypatch, address, reason):
    monkeypatch.setattr(fit.networks, "check_tunings", lambda settings: None)
    node = Simulated({}).node.with_eni("eni-primary", address="240.0.7.7")
    node = replace(node, identity=replace(node.identity, vpc_cidrs=("240.0.0.0/8", "10.1.0.0/16")))
    declared = settings.parse({"reserved_addresses": [address]})
    if reason:
        with pytest.raises(InvalidInput, match=reason):
            fit.check(node, declared)
    else:
        fit.check(node, declared)


@pytest.mark.parametrize("state", ["here", "unsure", "lost"])
def test_a_removal_waits_until_ec2_has_a_reserved_address_back(state):
    simulated = Simulated({}, reserved_addresses=[ENTRY])
    lease = simulated.start("default", "db")
    simulated.node = replace(simulated.node, drained=True)
    simulated.settle()
    simulated.node = custody.changed(leasing.release(simulated.node, lease.owner, simulated.now), DB, state=state)
    with pytest.raises(uninstall.VpcnetError, match=f"not yet taken back {DB}/32"):
        uninstall.refuse_if_holding(simulated.snapshots[0])
    simulated.settle()
    assert uninstall.refuse_if_holding(simulated.snapshots[0]) == []
