"""The fault run's checks of reserved addresses can fail."""

from types import SimpleNamespace

import pytest
from bench.faultrun import reserved
from bench.faultrun.entries import Entry
from bench.faultrun.ledger import Ledger
from vpclab.address_helpers import ElasticIp, Place

ADDRESS, ELASTIC = "10.0.15.4", ElasticIp("eipalloc-1", "198.51.100.32")
HERE, THERE = Place("eni-1", "i-1", ADDRESS), Place("eni-2", "i-2", ADDRESS)


@pytest.fixture
def ledger():
    """The container `first` has the address on node1."""
    made = Ledger()
    made.reserved.add(ADDRESS)
    made.asking.update(first=ADDRESS, rival=ADDRESS)
    made.started("node1", "first", "default", [ADDRESS], 0)
    assert made.breaches == []
    return made


@pytest.mark.parametrize(
    ("node", "name", "address", "is_contested", "breach"),
    [
        ("node2", "rival", ADDRESS, True, None),
        ("node2", "rival", ADDRESS, False, "while first had it"),
        ("node1", "rival", ADDRESS, True, "while first had it"),
        ("node2", "stranger", ADDRESS, True, "asked for []"),
        ("node2", "rival", "10.0.0.9", True, "got []"),
    ],
)
def test_only_a_rival_that_may_take_it_gets_a_held_address(ledger, node, name, address, is_contested, breach):
    ledger.contested.update(["first"] * is_contested)
    ledger.started(node, name, "default", [address], 0)
    assert [breach in each for each in ledger.breaches] == [True] * bool(breach)


def mover_and_stay(ledger, places):
    entry = Entry(ADDRESS, "default", "", ELASTIC, False)
    node = SimpleNamespace(name="node1", instance_id="i-1", lab=SimpleNamespace(place_of=places.get, outside=None))
    workload = SimpleNamespace(node=node, ledger=ledger, entries=[entry], enough=None)
    return reserved.Mover(entry, [workload], 1), reserved.Stay(workload, "first")


@pytest.mark.parametrize(
    ("places", "answers", "breach"),
    [
        ({ADDRESS: HERE, ELASTIC: HERE}, {ADDRESS: "node1", ELASTIC.address: "node1"}, None),
        ({ADDRESS: THERE, ELASTIC: THERE}, {}, "EC2 has it at"),
        ({ADDRESS: HERE}, {}, "its Elastic IP is at None"),
        ({ADDRESS: HERE, ELASTIC: HERE}, {ADDRESS: "node2"}, "the VPC's pings end on node2"),
        ({ADDRESS: HERE, ELASTIC: HERE}, {ELASTIC.address: "node2"}, "the outside host's pings end on node2"),
    ],
)
def test_a_start_must_have_brought_everything_to_its_node(ledger, monkeypatch, places, answers, breach):
    monkeypatch.setattr(reserved.answers, "answering", lambda _place, _addresses: answers)
    mover, stay = mover_and_stay(ledger, places)
    mover._check_arrived(stay)
    assert [breach in each for each in ledger.breaches] == [True] * bool(breach)


@pytest.mark.parametrize("places", [{}, {ADDRESS: HERE}, {ELASTIC: HERE}])
def test_nothing_may_stay_on_a_node(ledger, monkeypatch, places):
    monkeypatch.setattr(reserved, "STARVED_SECONDS", -1)
    mover, _stay = mover_and_stay(ledger, places)
    mover._check_given_back()
    assert len(ledger.breaches) == len(places)
