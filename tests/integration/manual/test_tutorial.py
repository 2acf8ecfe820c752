"""The tutorial's commands, as they are written."""

import re

import pytest
from vpclab import layout

pytestmark = pytest.mark.extended

LAB = {"nodes": 2, "system": "debian13"}


def test_each_command_succeeds_or_fails_as_the_tutorial_says(lab):
    page = (layout.CHECKOUT / "docs/tutorial/lab.md").read_text()
    commands = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    script = re.sub(r"(.*?) +# fails", r"if \1; then exit 1; fi", commands)
    output = lab.sh(["bash", "-euxc", script])
    shown = "".join(re.findall(r"```text\n(.*?)```", page, re.DOTALL)).splitlines()
    constant = [line for line in shown if not re.search(r"^i-|10\.0\.|^\.\.\.", line)]
    assert len(constant) > 3 and [line for line in constant if line not in output] == []
    assert [len(eni["PrivateIpAddresses"]) for node in lab.nodes for eni in node.enis()] == [1, 1]
