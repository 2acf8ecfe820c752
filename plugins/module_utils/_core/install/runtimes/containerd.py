"""containerd and CRI-O take the first network in their folder, which must never be that of a named pool.

podman with CNI finds a network only in that same folder, so the pools' conflists are there, and sort last. Before them
comes a stand-in that starts no container. It is valid, since CRI-O passes over a file that is not, and nerdctl and
Nomad stop at one. It is no .conflist, so podman neither lists nor prunes it.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from ...pool.tags import DEFAULT_POOL
from ...runtimes.cni.capabilities import SWITCHED_OFF
from ..cni import conflist
from ..cni.conflist import Conflist

STAND_IN = "zzz-vpcnet-no-default.conf"

_CONFIG = {"cniVersion": conflist.BASE_VERSION, "name": "vpcnet.no-default", "type": conflist.MAIN, SWITCHED_OFF: True}


def files(conf_dir: Path, networks: Sequence[Conflist]) -> dict[Path, str]:
    if all(network.pool in ("", DEFAULT_POOL) for network in networks):
        return {}
    return {conf_dir / STAND_IN: json.dumps(_CONFIG, indent=2) + "\n"}
