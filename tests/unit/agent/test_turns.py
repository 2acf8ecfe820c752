"""Turns save time in a burst, and must never keep a start or a repair from going on."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.node.turns import Turns


def test_starts_that_are_stuck_in_their_turns_hold_up_no_other():
    turns = Turns()

    def start():
        with turns.turn():
            return "connected"

    with ThreadPoolExecutor() as threads, ExitStack() as stuck:
        for _ in range(3):
            stuck.enter_context(turns.turn())
        assert threads.submit(start).result(30) == "connected"


def test_a_start_that_fails_gives_its_turn_up():
    turns = Turns()
    for _ in range(3):
        with pytest.raises(KeyError), turns.turn():
            raise KeyError
    assert [turns._places.acquire(blocking=False) for _ in range(3)] == [True, True, False]


def test_a_repair_goes_on_although_starts_never_pause():
    turns, repaired = Turns(), threading.Event()
    threading.Thread(target=lambda: (turns.give_way(), repaired.set()), daemon=True).start()
    for _ in range(30_000):
        with turns.turn():
            if repaired.wait(0.001):
                break
    assert repaired.is_set()
