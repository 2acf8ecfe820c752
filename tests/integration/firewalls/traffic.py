"""What the tests of firewalls share."""

import re

from integration.nodes import fetch, peer_echo
from vpclab.testing import wait_until

POOL = {"warm_ip_target": 1, "cooldown": 0}


def passes(container, peer):
    """Waits for new connections to pass both ways."""
    with peer_echo(container, 80):
        return wait_until(lambda: _connects(container, peer) and _connects(peer, container), what="traffic")


def is_cut_off(container, peer):
    with peer_echo(container, 80):
        return not _connects(container, peer) and not _connects(peer, container)


def _connects(source, target):
    """By TCP, since ufw forwards pings whatever else it drops."""
    return fetch(source, target.address, 0.5) == source.address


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
    steps = node.call("warm_pool", {**POOL, **settings}, check=check)["steps"]
    return [step for step in steps if step.startswith(("let containers'", "take our"))]
