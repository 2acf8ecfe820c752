"""Tell a refusal by IAM from a resource that is gone.

What no longer exists has no tags, so under a tag-scoped policy EC2 answers UnauthorizedOperation, not NotFound.
"""

from __future__ import annotations

from collections.abc import Sequence

from .. import retry
from ..ec2 import calls
from ..ec2.client import Client, Ec2Error
from ..pool.model import CONFIRM
from ..pool.steps import DescribedEni

_READS = 4


def remaining(client: Client, eni_ids: Sequence[str]) -> dict[str, DescribedEni] | None:
    """Those that exist, or None if EC2 does not say. Reads lag and omit, so only the last two of several count."""
    reads = []
    for _attempt in retry.attempts(CONFIRM, CONFIRM, tries=_READS):
        try:
            reads.append(calls.find_enis(client, {"network-interface-id": eni_ids}))
        except Ec2Error:
            return None
    return {eni.id: eni for read in reads[-2:] for eni in read}
