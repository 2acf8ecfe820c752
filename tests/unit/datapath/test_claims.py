"""Which route tables and which bits of the packet mark the pool takes on a host that it shares."""

from dataclasses import replace

import pytest
from unit.datapath.fake_kernel import repaired
from unit.datapath.nodes import PRIMARY, SECOND, THIRD, dual_stack, node, two_enis

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath import marks
from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.model import Claims
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.routes import Rule


def by_mark(mark, mask, table=100, family="ipv4"):
    return Rule(table, 2000, mark=mark, mask=mask, family=family)


@pytest.mark.parametrize(
    ("others", "tables"),
    [
        pytest.param({}, [2, 3], id="nobody"),
        pytest.param({"tables": {("ipv4", 2): False}}, [8601, 3], id="a route"),
        pytest.param({"rules": (Rule(3, 2000),)}, [2, 8601], id="a rule"),
        pytest.param({"named_tables": frozenset({2, 3})}, [8601, 8602], id="names"),
        pytest.param({"named_tables": frozenset({2, 8601})}, [8602, 3], id="the first spare too"),
        pytest.param({"tables": {("ipv6", 2): True}, "rules": (Rule(3, family="ipv6"),)}, [2, 3], id="unused family"),
    ],
)
def test_an_eni_takes_its_usual_table_or_the_first_spare_one(others, tables):
    claims = node([PRIMARY, SECOND, THIRD]).with_others(**others).claims()
    assert [claims.table_of(SECOND), claims.table_of(THIRD)] == tables


def test_a_table_that_is_taken_in_one_family_is_avoided_in_both():
    claims = dual_stack().with_others(tables={("ipv6", 8600): True, ("ipv6", 2): True}).claims()
    assert [claims.table_of(PRIMARY, "ipv4"), claims.table_of(PRIMARY, "ipv6")] == [254, 8601]
    assert [claims.table_of(SECOND, "ipv4"), claims.table_of(SECOND, "ipv6")] == [8602, 8602]


def test_the_kernels_own_tables_are_never_taken():
    high = replace(SECOND, device=253)
    assert node([PRIMARY, high]).claims().table_of(high) == 8601


def test_what_is_recorded_stays_after_a_boot_even_if_the_usual_is_free_again():
    recorded = Claims({PRIMARY.place: 1, SECOND.place: 8605}, 0x7C)
    assert two_enis().with_kernel(claims=recorded).claims() == recorded


def test_a_table_in_use_stays_when_the_record_is_lost():
    moved = repaired(two_enis().with_others(tables={("ipv4", 2): True}))
    assert moved.with_others().with_kernel(claims=Claims()).claims().table_of(SECOND) == 8601


def test_the_operator_may_give_our_table_a_name():
    assert repaired(two_enis()).with_others(named_tables=frozenset({2})).fixes() == []


@pytest.mark.parametrize(
    ("rules", "mask"),
    [
        pytest.param([by_mark(0x80000, 0xFF0000)], 0xF80, id="Tailscale"),
        pytest.param([by_mark(0x80, 0x80, table=254)], 0xF80, id="aws-node, which means the same"),
        pytest.param([by_mark(0x200, 0xF00)], 0xF80, id="the mark of an ENI that is not there"),
        pytest.param([by_mark(0x100, 0x100, family="ipv6")], 0xF80, id="unused family"),
        pytest.param([by_mark(0x10100, 0xFFFFFFFF)], 0x7C, id="our rule would catch theirs"),
        pytest.param([by_mark(0x80, 0x80), by_mark(0x4, 0x4)], 0xF8000000, id="two taken"),
        pytest.param([by_mark(0x80, 0x80), by_mark(0x4, 0x4), by_mark(1 << 31, 1 << 31)], 0x1F000000, id="three"),
    ],
)
def test_the_marks_move_only_if_they_would_be_confused_with_somebody_elses(rules, mask):
    assert two_enis().with_others(rules=tuple(rules)).claims().mask == mask


def test_the_marks_move_if_somebody_elses_rule_would_catch_ours():
    """Device 2 has the mark 0x180."""
    assert node([PRIMARY, THIRD]).with_others(rules=(by_mark(0x100, 0x100),)).claims().mask == 0x7C


def test_the_operators_mask_wins_even_if_it_is_taken():
    assert two_enis(mark_mask="0xf80").with_others(rules=(by_mark(0x100, 0x100),)).claims().mask == 0xF80


def test_devices_1_to_26_of_the_first_card_have_a_mark_each_and_the_others_leave_it_to_the_container():
    numbers = [marks.of_eni(replace(SECOND, device=device)) for device in range(1, 27)]
    assert len({*numbers, marks.of_eni(PRIMARY), marks.NODES_WAY, marks.OWN_ENI}) == 29
    assert marks.of_eni(replace(SECOND, device=27)) == marks.of_eni(replace(SECOND, card=1)) == marks.OWN_ENI
