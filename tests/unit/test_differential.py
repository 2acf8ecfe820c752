"""The parts of the differential test that need no lab: its draw, its table and its verdicts."""

import itertools

import pytest
from integration.differential import differences, scenarios
from integration.differential.prober import METADATA
from integration.differential.probes import Probe, Target, probes, published_port
from integration.differential.scenarios import DIMENSIONS, EVENTS, Scenario
from integration.differential.verdicts import EXCUSED, FAILS, LEAKS, Oracle, Outcome

SILENT, WEB = Outcome(), Outcome("web", "web")
PORT = Probe("other node", published_port("other node"), "tcp", 4)


def possible_pairs():
    """A pair is possible if a scenario that is given both keeps both. It needs a tunnel and a second network."""
    choices = [*itertools.chain(*DIMENSIONS.values()), *EVENTS]
    for pair in scenarios.pairs_of(choices):
        if set(pair) <= set(Scenario.of(["own-table", "two-of-ours", *pair]).choices):
            yield pair


@pytest.mark.parametrize("seed", [scenarios.DEFAULT_SEED, 2])
def test_every_two_choices_meet_in_some_scenario(seed):
    met = set().union(*(scenarios.pairs_of(one.choices) for one in scenarios.draw(seed)))
    assert met == set(possible_pairs())


def test_a_seed_decides_the_draw():
    assert scenarios.draw.__wrapped__(2) == scenarios.draw(2) != scenarios.draw(scenarios.DEFAULT_SEED)


def test_a_scenario_can_be_run_again_by_its_name():
    for scenario in scenarios.draw(scenarios.DEFAULT_SEED):
        assert Scenario.of(str(scenario).split(",")) == scenario
    with pytest.raises(ValueError, match="dokcer: the choices are docker, "):
        Scenario.of(["dokcer"])


def test_the_manuals_table_has_a_row_for_each_matcher_and_no_other():
    assert differences.rows() == [*differences.OF_PROBES, *differences.OF_PORTS]


def verdict(probe, ours, *, at_first, now=None, moment="at the start", has_outage=False):
    """The bridge is silent but for the outcomes that are given."""
    scenario = Scenario.of(["docker", "main-table"])
    silent = dict.fromkeys(probes(scenario), SILENT)
    bridge = silent | at_first, silent | (at_first if now is None else now)
    return Oracle(scenario, differences.Table(scenario), moment, has_outage, *bridge).verdict(probe, ours)


@pytest.mark.parametrize(
    ("bridge", "ours", "wanted"),
    [
        (WEB, WEB, None),
        (SILENT, SILENT, None),
        (WEB, SILENT, FAILS),
        (WEB, Outcome("web"), FAILS),
        (WEB, Outcome("peer", "peer"), LEAKS),
        (SILENT, Outcome("web"), LEAKS),
        (Outcome("web"), WEB, None),
    ],
)
def test_who_gets_a_request_and_who_answers_are_both_compared(bridge, ours, wanted):
    assert verdict(PORT, ours, at_first={PORT: bridge}) == wanted


def test_the_vpc_must_reach_a_containers_own_address():
    probe = PORT._replace(target=Target("web", "main", 91))
    assert verdict(probe, WEB, at_first={PORT: WEB}) is None
    assert verdict(probe, SILENT, at_first={PORT: WEB}) == FAILS


def test_a_bridge_that_an_event_has_broken_excuses_only_probes_that_cross_one():
    bridged = PORT._replace(caller="neighbour")
    flushed = {"at_first": {PORT: WEB, bridged: WEB}, "now": {}, "moment": "after flush"}
    assert (verdict(PORT, SILENT, **flushed), verdict(bridged, SILENT, **flushed)) == (FAILS, None)


def test_an_outage_excuses_silence_and_no_leak():
    metadata = Probe("web", Target(METADATA, "own", 80), "tcp", 4)
    answered = Outcome(METADATA, METADATA)
    gap = {"at_first": {PORT: WEB, metadata: answered}, "moment": "during flush", "has_outage": True}
    assert (verdict(PORT, SILENT, **gap), verdict(metadata, answered, **gap)) == (None, LEAKS)


def test_a_firewall_that_is_not_opened_leaves_the_word_to_the_doctor():
    assert verdict(PORT, SILENT, at_first={PORT: WEB}, moment="during lockdown") == EXCUSED
