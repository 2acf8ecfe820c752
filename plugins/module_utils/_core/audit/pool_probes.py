"""Send a probe through each named pool's network, and say what has answered it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path

from ..errors import VpcnetError
from ..install.cni import installed
from ..node.session import Session
from ..pool.snapshots import take_snapshot
from ..verify import pools, probe
from ..verify.traffic import Target


def run(bin_dir: Path, others: Sequence[Target], timeout: float, *, only_ready: bool) -> tuple[list[str], list[str]]:
    """Returns a sentence for each pool, and warnings. With `only_ready`, no pool is made to ask EC2 for an address."""
    session = Session()
    settings = session.settings()
    networks = {each.name: each for each in installed.on_pools() if each.name == each.pool}
    sentences, warnings = [], []
    for name in settings.named_pools:
        if name not in networks:
            raise VpcnetError(f"the pool {name} has no network on this node: run the playbook vpcnet.cni.site")
        if only_ready and not take_snapshot(session.preview(), settings, time.time(), name).counts.ready:
            sentences.append(f"The pool {name} was not probed, since it has no address ready.")
            continue
        network = probe.Network(networks[name].document, bin_dir)
        try:
            outcome = pools.verify(network, lambda: _subnets(session), others, timeout)
        except VpcnetError as error:
            raise VpcnetError(f"in the pool {name}, {error}") from None
        sentences.append(_in_words(name, outcome))
        if not outcome.reached:
            warnings.append(f"nothing beyond the node answered the probe of the pool {name}, so its ENI is unproved")
    return sentences, warnings


def _subnets(session: Session) -> list[str]:
    return [subnet.cidr for subnet in session.preview().subnets.values()]


def _in_words(name: str, outcome: pools.Outcome) -> str:
    reached = ", ".join(("the node", *outcome.reached))
    sentence = f"In the pool {name}, a probe at {' and '.join(outcome.addresses)} exchanged traffic with {reached}."
    if outcome.silent:
        sentence += f" It got no answer from {', '.join(outcome.silent)}, which security groups may intend."
    return sentence
