"""Write aws-node's checkpoint. When it starts, aws-node hands out every address that this file does not list."""

from __future__ import annotations

from collections.abc import Iterable

from .. import paths
from ..files import write_atomically
from ..pool import link_names
from ..pool.model import Lease, Owner

PATH = paths.AWS_NODE_CHECKPOINT
_NAMED = "vpcnet-lease"  # aws-node takes an entry without a network for a free address


def names_link(pod: str, link: str) -> bool:
    """Whether aws-node would give that name to the link of this pod, which is its namespace/name."""
    return "/" in pod and link == link_names.of_pod(link_names.prefix_of(link), pod.replace("/", ".", 1))


def write(leases: Iterable[Lease]) -> None:
    from . import formats  # most agents never need it

    entries = []
    for lease in leases:
        owner = lease.owner if lease.is_container else Owner(lease.owner.name, _NAMED, "none")
        # aws-node drops an entry that names a pod, and that pod's rules, unless it finds a link of the pod's name.
        pod = lease.label if names_link(lease.label, lease.link) else ""
        entries.append(formats.Allocation(owner, lease.address, pod, lease.since))
    write_atomically(PATH, formats.checkpoint(entries), 0o600)
