"""Try a conflist on this node's own kernel, in a throwaway namespace. It needs neither the agent nor an address."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ...errors import KernelError, VpcnetError
from ...interface_names import FIRST_INTERFACE
from ...kernel import netns
from ...node import dry_start
from ...node.attachments import AttachRequest
from ...pool.model import Owner
from ...runtimes.cni import protocol, results
from ...tuning.apply import tune
from ...tuning.settings import Tuning
from ...verify import chain
from . import binaries, conflist
from .conflist import Conflist

# These change nothing outside the network namespaces that they run in. Others may write files or call a daemon.
_CONFINED = ("portmap", "bandwidth", "sbr", "vrf")
# The names that runtimes and Multus give to a container's further interfaces.
_FURTHER_INTERFACE = re.compile(r"[./](?:conf|neigh)[./]((?:eth|net)[1-9][0-9]*)[./]")


class TuningRefused(VpcnetError):
    """No container can have these settings."""


def run(network: Conflist, bin_dir: Path, mtu: int, *, is_default: bool, read_only: bool) -> None:
    """With `read_only`, a second namespace stands for the host, and only plugins that stay inside the two are run.

    The default network is always a container's first. Any other may be a further one, if its sysctls say so.
    """
    named = (found[1] for key in network.sysctl_keys if (found := _FURTHER_INTERFACE.search(key)))
    ifname = FIRST_INTERFACE if is_default else next(named, FIRST_INTERFACE)
    tunings = network.tunings(ifname)
    # The tuning plugins are not run, since they would be held to an allowlist that is about to be replaced.
    chained = []
    if network.main_type == conflist.MAIN:
        for plugin in network.from_main[1:]:
            kind = plugin.get("type")
            may_run = kind not in conflist.TUNERS and (kind in _CONFINED or not read_only)
            if may_run and binaries.find(str(kind), bin_dir):
                chained.append(plugin)
    if not (tunings or chained):
        return
    with ExitStack() as stack:
        runtime = chain.Runtime([bin_dir, *binaries.USUAL_FOLDERS], stack.enter_context(netns.throwaway()), ifname)
        if read_only or not chained:
            stack.enter_context(netns.entered(stack.enter_context(netns.throwaway())))
        wanted = AttachRequest(Owner(runtime.container_id, network.name, ifname))
        stack.callback(dry_start.disconnect, wanted)
        made = dry_start.connect(wanted, runtime.namespace, mtu)
        for kind, tuning in tunings:
            stack.enter_context(_tuned(runtime, kind, tuning))
        if chained:
            request = protocol.parse_request(runtime.variables("ADD"), network.render().encode())
            previous = results.added(request, made.host_end, made.container_end, made.gateways)
            chain.add_and_delete(runtime, {**network.document, "plugins": chained}, previous)


@contextmanager
def _tuned(runtime: chain.Runtime, kind: str, tuning: Tuning) -> Iterator[None]:
    """The sysctls are put back, since on older kernels a few reach the host from any namespace."""
    with netns.entered(runtime.namespace):
        before = Tuning(sysctls=tune.observe(tuning, runtime.ifname).sysctls)
    try:
        with netns.entered(runtime.namespace):
            try:
                (tune.apply if kind in conflist.OURS else tune.write)(tuning, runtime.ifname)
            except VpcnetError as error:
                raise TuningRefused(str(error)) from None
        yield
    finally:
        with suppress(KernelError), netns.entered(runtime.namespace):
            tune.restore(before, runtime.ifname)
