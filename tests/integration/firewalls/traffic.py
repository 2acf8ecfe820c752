"""What the tests of firewalls share."""

import re

from vpclab.testing import wait_until

POOL = {"warm_ip_target": 1, "cooldown": 0}


def passes(container, peer):
    """Waits for new connections to pass both ways."""
    return wait_until(lambda: container.ping(peer, wait=1) and peer.ping(container, wait=1), what="traffic")


def is_cut_off(container, peer):
    return not container.ping(peer, wait=1) and not peer.ping(container, wait=1)


def blockages(node):
    return [problem for problem in node.status()["problems"] if "containers' traffic" in problem]


def follow(node, problem):
    """Run the commands that the problem's remedy gives, as an operator would paste them."""
    commands = re.findall(r"`([^-`][^`]*)`", problem.partition(" run ")[2])
    assert commands, problem
    node.sh("set -e; " + "; ".join(commands), timeout=180)


def rules(node):
    """Every rule and chain outside our own table, without counters."""
    listing = node.sh("nft --stateless list ruleset; iptables-legacy-save | sed '/^#/d; s/ \\[.*//'")
    return re.sub(r"(?ms)^table ip vpcnet \{.*?^\}", "", listing).split()


def firewall_steps(node, *, check=False, **settings):
    steps = node.module("warm_pool", {**POOL, **settings}, check=check)["steps"]
    return [step for step in steps if step.startswith(("let containers'", "take our"))]
