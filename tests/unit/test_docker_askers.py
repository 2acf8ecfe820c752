"""Whose cooling address a request of Docker's may have, from what Docker does and does not answer."""

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import VpcnetError
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import ANY_ETH, EndedLease, Lease, Owner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.runtimes.docker import askers, engine


def ended(name, lifetime):
    lease = Lease("container", Owner(name, "vpcnet", ANY_ETH), ("10.0.0.9",), 0.0, label=name, runtime_moves_link=True)
    return EndedLease(0.0, lifetime, lease)


@pytest.fixture
def docker(monkeypatch):
    def have(states, locked, served=()):
        listed = [engine.Container(name, name, state, {"vpcnet": {"NetworkID": "n"}}) for name, state in states.items()]

        def containers(*, stopped=False, prompt=False):
            return [each for each in listed if each.is_stopped or not stopped]

        monkeypatch.setattr(engine, "containers", containers)
        monkeypatch.setattr(engine, "names_on", lambda network, prompt: {name: name for name in served})
        monkeypatch.setattr(engine, "silent_about", lambda asked, *times: [one for one in asked if one.name in locked])

    return have


@pytest.mark.parametrize(
    ("states", "locked", "served", "lifetime", "expected"),
    [
        pytest.param({"a": "restarting", "b": "restarting"}, "a", "", 1, ("a",), id="one loop"),
        pytest.param({"a": "exited", "new": "created"}, "a", "", 99, ("a",), id="a start by hand"),
        pytest.param({"a": "restarting", "new": "created"}, ["new"], "", 1, (), id="a new container"),
        pytest.param({"a": "restarting", "new": "created"}, ["a", "new"], "", 1, (), id="a new one at the same moment"),
        pytest.param({"a": "restarting", "old": "running"}, ["a", "old"], "", 1, (), id="one that is being connected"),
        pytest.param({"a": "restarting", "new": "created"}, ["a", "new"], ["new"], 1, ("a",), id="the other is served"),
        pytest.param({"a": "restarting", "b": "restarting"}, "ab", "", 1, ("a", "b"), id="loops in step"),
        pytest.param({"a": "restarting", "b": "restarting"}, "ab", "", 99, (), id="two that had been serving"),
        pytest.param({"a": "exited", "b": "exited"}, "ab", "", 1, (), id="two that are started by hand"),
    ],
)
def test_an_address_goes_only_where_it_can_do_no_harm(docker, states, locked, served, lifetime, expected):
    docker(states, list(locked), served)
    assert askers.Askers().predecessors("vpcnet", [ended("a", lifetime), ended("b", lifetime)]) == expected


def test_a_docker_that_does_not_answer_means_a_new_address(monkeypatch):
    def refuse(**options):
        raise VpcnetError("Docker does not answer")

    monkeypatch.setattr(engine, "containers", refuse)
    assert askers.Askers().predecessors("vpcnet", [ended("a", 1)]) == ()
