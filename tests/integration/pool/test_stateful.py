"""Safety and progress, under every order of leases, settings, faults and crashes that hypothesis finds."""

from hypothesis.stateful import run_state_machine_as_test
from integration.pool.machine import FAULTS, Node, limits
from integration.pool.machine_with_pools import NodeWithPools
from integration.pool.machine_with_reserved import TwoNodes


def test_no_address_is_shared_cut_off_or_leaked_and_every_start_that_fits_is_served(line):
    overlaps, struck = set(), set()
    run_state_machine_as_test(lambda: Node(line, overlaps, struck), settings=limits(40))
    assert {kind for kind, _ in struck} == {"stale", *(kind for kind, _ in FAULTS)}
    assert struck >= {("lost-reply", "AssignIpv6Addresses"), ("lost-reply", "UnassignIpv6Addresses")}
    assert overlaps >= {("AssignIpv4", "Create"), ("Create", "Create"), ("Attach", "Create"), ("Attach", "Attach")}


def test_with_named_pools_too_and_none_starves_or_has_anothers_address(line):
    overlaps, struck = set(), set()
    run_state_machine_as_test(lambda: NodeWithPools(line, overlaps, struck), settings=limits(30))
    assert {kind for kind, _ in struck} >= {"stale", "lost-reply", "error"}
    assert ("Create", "Create") in overlaps


def test_a_reserved_address_has_one_holder_and_is_neither_fought_over_nor_leaked(line):
    seen = set()
    run_state_machine_as_test(lambda: TwoNodes(line, seen), settings=limits(12))
    assert seen == {"granted", "taken", "lost"}
