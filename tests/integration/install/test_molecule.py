"""Each molecule scenario, on a fresh lab."""

import re
from pathlib import Path

import pytest
from integration.tiers import first_of
from vpclab.testing import Lab

FOLDER = Path(__file__).resolve().parents[2] / "molecule"
OTHERS = sorted({path.parent.name for path in FOLDER.glob("*/molecule.yml")} - {"default"})
PROGRAMS = {"kubernetes": "kubelet", "nomad": "nomad"}


@pytest.mark.parametrize("scenario", first_of(["default", *OTHERS]))
def test_a_scenario_converges_once_and_verifies(request, scenario):
    if scenario in PROGRAMS:
        request.getfixturevalue(PROGRAMS[scenario])
    system = re.search(r"--os (\w+)", (FOLDER / scenario / "molecule.yml").read_text())
    with Lab.start(nodes=1, system=system[1] if system else "debian12") as lab:
        command = ["molecule", f"--base-config={FOLDER / 'base.yml'}", "test", f"--scenario-name={scenario}"]
        done = lab.run(command, env={"MOLECULE_GLOB": FOLDER / "*/molecule.yml", "NO_COLOR": "1"}, check=True)
    for step in ("converge", "idempotence", "check", "verify"):
        assert f"{step}] Executed: Successful" in done.stderr + done.stdout
