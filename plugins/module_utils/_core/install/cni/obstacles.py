"""What would stop every container of a network from starting on this node.

The preflight, the role cni, the module cni_config, the audit and `vpcnet doctor` all ask here.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...datapath import plan
from ...datapath.linux import routing
from ...errors import InvalidInput, KernelError, VpcnetError
from ...node.session import Session
from .. import kubelet
from ..operations import RunCommand
from . import binaries, trial
from .conflist import Conflist

_HOST_ONLY = "A sysctl that only the host can have belongs in vpcnet_host_tuning"


@dataclass(frozen=True)
class Obstacle:
    """`untried` is none: it says why the trial could not be made."""

    kind: Literal["missing_plugin", "version", "tuning", "plugin_failed", "untried"]
    cause: str  # with its remedy
    plugin: str = ""


def find(
    run: RunCommand, network: Conflist, bin_dir: Path, *, is_default: bool, read_only: bool, mtu: int | None = None
) -> Iterator[Obstacle]:
    """Our own plugins are taken to be there. `mtu` is the pool's, if that is about to change."""
    yield from missing_plugins(network, bin_dir, is_default=is_default, ours_too=False)
    version, unspoken = network.document.get("cniVersion"), False
    for kind in binaries.needed(network):
        known = binaries.spoken(run, kind, bin_dir)
        if version and known and version not in known:
            unspoken = True
            cause = f"the plugin {kind} speaks CNI {', '.join(known)}, not {version}"
            yield Obstacle("version", f"{cause}: use plugins and a cniVersion that agree", kind)
    try:
        trial.run(network, bin_dir, mtu or _pool_mtu(), is_default=is_default, read_only=read_only)
    except (trial.TuningRefused, InvalidInput) as error:
        hint = f". {_HOST_ONLY}" if "in this network namespace" in str(error) else ""
        yield Obstacle("tuning", f"its tuning fails in a new network namespace: {error}{hint}")
    except KernelError as error:
        yield Obstacle("untried", f"the network {network.name} could not be tried on this kernel: {error}")
    except VpcnetError as error:
        if not unspoken:
            yield Obstacle("plugin_failed", str(error))


def missing_plugins(network: Conflist, bin_dir: Path, *, is_default: bool, ours_too: bool) -> Iterator[Obstacle]:
    """podman also looks where distributions put the plugins, so one that is only there stops nothing but pods."""
    for kind, cause in binaries.missing(network, bin_dir, ours_too=ours_too).items():
        elsewhere = binaries.find(kind, bin_dir)
        if elsewhere is None or (is_default and kubelet.overlooks(elsewhere.parent)):
            yield Obstacle("missing_plugin", cause, kind)
    if ours_too and is_default and not (bin_dir / kubelet.LOOPBACK).exists() and kubelet.is_on_containerd():
        cause = f"the plugin {kubelet.LOOPBACK} is missing from {bin_dir}, and kubelet starts no pod without it"
        yield Obstacle("missing_plugin", f"{cause}: run the role vpcnet.cni.runtime", kubelet.LOOPBACK)


def _pool_mtu() -> int:
    """What a new container's link will have: the pool's MTU or, before there is a pool, the largest of any link."""
    links = routing.node_links()
    with suppress(VpcnetError):
        session = Session()
        if (node := session.peek()) and (mtu := plan.mtu_of(node, session.settings(), links)):
            return mtu
    return max((link.mtu for link in links.values() if link.up and link.name != "lo"), default=0)
