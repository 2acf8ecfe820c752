"""Turns save time in a burst, and must never keep a start or a repair from going on."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.node.turns import Turns


def test_a_start_that_is_stuck_in_its_turn_holds_up_no_other():
    turns = Turns()

    def start():
        with turns.turn():
            return "connected"

    with ThreadPoolExecutor() as threads, turns.turn():
        assert threads.submit(start).result(30) == "connected"


def test_a_start_that_fails_gives_its_turn_up():
    turns = Turns()
    with pytest.raises(KeyError), turns.turn():
        raise KeyError
    assert not turns._lock.locked()


def test_a_repair_goes_on_although_starts_never_pause():
    turns, repaired = Turns(), threading.Event()
    threading.Thread(target=lambda: (turns.give_way(), repaired.set()), daemon=True).start()
    for _ in range(30_000):
        with turns.turn():
            if repaired.wait(0.001):
                break
    assert repaired.is_set()
