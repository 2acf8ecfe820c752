"""The parts of the test of histories that need no lab: that it covers every variable, and its draw."""

from dataclasses import replace

import pytest
import yaml
from integration.histories import draw, table
from integration.histories.table import VARIABLES


def test_every_variable_of_the_roles_has_values_and_an_observation():
    assert table.gaps(table.declared(), VARIABLES) == []


def test_a_further_variable_or_sub_option_is_a_gap(tmp_path):
    options = {"vpcnet_colour": {"type": "str"}, "vpcnet_size": {"type": "dict", "options": {"width": {}}}}
    spec = tmp_path / "paint/meta/argument_specs.yml"
    spec.parent.mkdir(parents=True)
    spec.write_text(yaml.safe_dump({"argument_specs": {"main": {"options": options}}}))
    found = table.gaps(table.declared() | table.declared(tmp_path), VARIABLES)
    assert [gap.partition(" has no entry")[0] for gap in found] == ["vpcnet_colour", "vpcnet_size.width"]


@pytest.mark.parametrize(
    ("change", "gap"),
    [({"values": (1500,)}, "vpcnet_mtu needs two values"), ({"observe": None}, "vpcnet_mtu has no observation")],
)
def test_half_an_entry_is_a_gap(change, gap):
    assert table.gaps({"mtu"}, {"mtu": replace(VARIABLES["mtu"], **change)}) == [gap]


def test_the_histories_set_change_observe_and_take_out_every_variable():
    met = [draw.met_by(draw.history(draw.DEFAULT_SEED, number).steps) for number in range(len(draw.SHAPES))]
    assert draw.goals().difference(*met) == set()


def test_a_seed_decides_the_draw():
    first = draw.history(draw.DEFAULT_SEED, 0)
    assert draw.history.__wrapped__(draw.DEFAULT_SEED, 0).steps == first.steps != draw.history(2, 0).steps
