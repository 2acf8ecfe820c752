"""The short form of the fault run that `make bench` makes."""

import json
import subprocess
import sys
from pathlib import Path

FAULTS = Path(__file__).parents[2] / "bench/faults.py"


def test_faults_leave_no_duplicate_no_outage_no_leak_and_a_clean_audit():
    options = ["--seed=7", "--starts=300", "--faults=15", "--nodes=2"]
    done = subprocess.run([sys.executable, FAULTS, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    summary = json.loads(done.stdout)
    assert summary["breaches"] == []
    assert summary["starts"] >= 300 and sum(summary["faults"].values()) >= 15
    assert summary["probes"] > 300
    assert set(summary["starts_by_pool"]) == {"default", "front", "payments"}
    assert summary["reserved_addresses"]["starts"] >= 8
