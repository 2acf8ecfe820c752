"""The simulator's measures, on traces small enough to work out on paper and on generated ones."""

from xml.etree import ElementTree

import pytest
from bench import workloads
from tools import instance_types as table_tool

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import parse
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import Limits
from ansible_collections.vpcnet.cni.plugins.module_utils._core.simulate import chart, instance_types, trace
from ansible_collections.vpcnet.cni.plugins.module_utils._core.simulate import replay as simulator


def replay(rows, instance_type="m5.4xlarge", **options):
    text = rows if isinstance(rows, str) else workloads.as_csv(rows)
    return simulator.simulate(trace.parse(text, "trace"), instance_types.limits_of(instance_type), parse(options))


def test_idle_is_averaged_over_time_and_the_first_filling_is_free():
    # 2 ready, but 1 during the second that a refill takes. The refill after the last start begins, and so counts.
    found = replay([(0, 0, ""), (0, 100, "")], warm_ip_target=2)
    assert (found.idle_per_node, found.calls, found.waited) == (pytest.approx(1.99), 2, 0)


def test_an_address_is_not_idle_while_it_cools():
    found = replay([(0, 0, 10), (0, 100, "")], minimum_ip_target=1)
    assert (found.idle_per_node, found.calls) == (pytest.approx(0.6), 0)


@pytest.mark.parametrize(("second", "waited"), [(1, 1), (1.01, 0)])
def test_an_assignment_takes_one_second(second, waited):
    assert replay([(0, 0, ""), (0, second, "")], warm_ip_target=1).waited == waited


@pytest.mark.parametrize(("last", "waited"), [(6, 1), (6.01, 0)])
def test_a_new_eni_takes_six_seconds(last, waited):
    assert replay([(0, 0, "")] * 9 + [(0, last, "")], "m5.large", warm_eni_target=1).waited == waited


def test_an_eni_costs_three_calls_to_add_two_to_remove_and_its_own_address():
    found = replay([(0, 0, 70), (0, 1000, "")], "m5.large", warm_eni_target=1)
    assert found.calls == 3 + 2 + 1  # the last start creates the next
    assert found.idle_per_node == pytest.approx((8 * 100 + 9 * 900 + 1 * 100 + 9 * 94) / 1000, abs=0.01)


def test_a_container_that_never_fits_is_unserved():
    found = replay([(0, 0, 500)] * 27 + [(0, 100, 200), (0, 450, 900), (0, 600, 900)], "m5.large", minimum_ip_target=27)
    assert (found.waited, found.unserved) == (2, 1)


def test_a_pool_that_only_the_controller_fills_makes_no_call():
    found = replay([(0, at, "") for at in range(0, 50, 10)], refill="controller", warm_ip_target=3)
    assert (found.calls, found.waited) == (0, 2)


def test_one_start_is_a_trace_too():
    found = replay([(0, 5, "")])
    assert found.idle_per_node == 7
    assert ElementTree.fromstring(chart.draw([("one", found)])).tag.endswith("svg")


def test_prefixes_need_a_type_that_can_have_them():
    with pytest.raises(InvalidInput, match="cannot have prefixes"):
        replay([(0, 0, 1)], "m4.large", mode="prefix")


def test_the_drawing_shows_held_above_used_and_keeps_a_name_as_text():
    name = '<script>&"\x00'
    found = replay([(0, 0, ""), (0, 100, "")], minimum_ip_target=4)
    root = ElementTree.fromstring(chart.draw([(name, found)]))
    assert '<script>&" ' in [text.text for text in root.findall(".//{*}text")]
    held, used = (path.get("d") for path in root.findall(".//{*}path[@fill]"))
    assert held.count("V48.0h") == used.count("V160.5h") == 405  # 4 of 4 and 1 of 4, on a plot from y=198 up to 48


def test_limits_are_those_that_ec2_reports():
    assert instance_types.limits_of(" M5.4xlarge") == Limits(8, 29, (8,), True)
    assert instance_types.known() == table_tool.known_limits(), "run tests/tools/instance_types.py"


def test_an_unknown_type_names_the_nearest_and_the_way_out():
    with pytest.raises(InvalidInput, match=r"nearest is m5\.large.*limits"):
        instance_types.limits_of("m5.larg")


def test_starts_that_come_at_once_wait_for_one_round_of_calls():
    # 8 are ready, 21 wait for an assignment, and the other 81 for ENIs that are all made at once.
    found = replay([(0, 0, "")] * 110)
    assert (found.waited, found.unserved, found.longest_wait) == (102, 0, 6)
    assert found.mean_wait == pytest.approx((21 * 1 + 81 * 6) / 102)


def test_a_start_that_never_fits_and_never_ends_has_no_wait():
    found = replay([(0, 0, "")] * 28, "m5.large", minimum_ip_target=27)
    assert (found.waited, found.unserved, found.longest_wait) == (1, 1, 0)
