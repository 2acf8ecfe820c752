"""Whose turn it is to change a node, for any order of two plays' steps."""

import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.vpcnet.cni.plugins.module_utils._core import paths
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput, LockHeld
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install import turn


class Play:
    def __init__(self, name):
        self.name, self.boot = name, ""

    def taken(self):
        return turn.taken(turn.Claim(self.name, self.name, self.boot, patience=0))

    def step(self, steps_left=True, leaves_no_trace=False):
        with self.taken() as taken:
            taken.steps_left, taken.leaves_no_trace = steps_left, leaves_no_trace
        self.boot = taken.boot


@pytest.fixture
def file(monkeypatch, tmp_path):
    monkeypatch.setattr(paths, "TURN", tmp_path / "turn")
    return paths.TURN


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans(), st.booleans())), st.sampled_from([0, 3600]))
def test_no_play_takes_a_step_once_another_has_come_between(steps, silence):
    plays, taken = {name: Play(name) for name in "abc"}, []
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(paths, "TURN", Path(folder, "turn")),
        mock.patch.object(turn, "SILENCE", silence),
    ):
        for name, *what_follows in steps:
            try:
                plays[name].step(*what_follows)
            except LockHeld:
                continue
            assert name not in taken or taken[-1] == name
            taken.append(name)
    assert bool(taken) == bool(steps)


def test_a_play_waits_for_a_step_and_for_a_play_that_has_steps_left(file):
    site = Play("site")
    with site.taken(), pytest.raises(LockHeld, match="site is still changing"):
        Play("remove").step()
    site.step()
    with pytest.raises(LockHeld, match="site is still changing"):
        Play("remove").step()
    site.step(steps_left=False)
    Play("remove").step(leaves_no_trace=True)
    assert not file.exists()


def test_a_play_that_has_fallen_silent_loses_its_turn(file, monkeypatch):
    monkeypatch.setattr(turn, "SILENCE", 0)
    site = Play("site")
    site.step()
    Play("remove").step()
    with pytest.raises(LockHeld, match="remove has changed this node"):
        site.step()


def test_a_failure_ends_only_the_turn_of_the_play_that_fails(file):
    site = Play("site")
    site.step(steps_left=False)
    with pytest.raises(InvalidInput), Play("remove").taken():
        raise InvalidInput("the node is in use")
    site.step()
    with pytest.raises(InvalidInput), site.taken():
        raise InvalidInput("the subnet is full")
    assert not file.exists()


def test_a_damaged_file_holds_nobody_up(file):
    file.write_bytes(b"\xff[")
    Play("site").step()
