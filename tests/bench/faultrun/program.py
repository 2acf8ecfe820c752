"""What the fault run and the races share as programs."""

import json
import os
import sys
from pathlib import Path

from vpclab.testing import Lab

LAB = str(Path(__file__).resolve().parents[2] / "lab" / "lab")


def run_in_lab(run, options):
    """Starts the program anew in an empty lab, and prints the summary that `run` makes there. 1 means a breach."""
    if "LAB_DIR" not in os.environ:
        os.execv(LAB, [LAB, "run", "--nodes=0", "--", "python", os.path.abspath(sys.argv[0]), *sys.argv[1:]])
    lab = Lab.current()
    try:
        summary = run(lab, options)
    finally:
        if options.journals:
            _keep_journals(lab, options.journals)
    print(json.dumps(summary, indent=2))
    return int(bool(summary["breaches"]))


def _keep_journals(lab, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "calls.jsonl").write_text("".join(json.dumps(call) + "\n" for call in lab.call_log()))
    for node in lab.nodes:
        (folder / f"{node.name}.log").write_text(node.journal("vpcnet-agent"))
