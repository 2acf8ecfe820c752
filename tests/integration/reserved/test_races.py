"""A few rounds of tests/bench/races.py."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

RACES = Path(__file__).parents[2] / "bench/races.py"


@pytest.mark.extended
def test_two_nodes_that_start_it_at_once_leave_one_holder_and_no_leak():
    done = subprocess.run([sys.executable, RACES, "--seed=3", "--rounds=4"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    summary = json.loads(done.stdout)
    assert summary["breaches"] == []
    assert summary["exclusive"]["1 started"] == summary["reassignable"]["rounds"] == 4
    assert summary["lost_replies"]
