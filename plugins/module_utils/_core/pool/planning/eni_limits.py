"""How many more ENIs the instance's type allows, and how many a pool's max_eni does."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..model import Eni, NodeState
from ..settings import PoolSettings
from ..tags import DEFAULT_POOL

# So many ENIs that can be neither used nor deleted may lie about before they count against a limit.
_MOST_STRANDED = 2


@dataclass(frozen=True)
class EniLimit:
    most: int
    counted: Sequence[Eni]

    @property
    def for_pool_enis(self) -> int:
        """What the primary ENI and other people's leave of it."""
        return max(0, self.most - sum(eni.role != "pool" for eni in self.counted))

    def left(self, creations: int, written_off: Collection[str]) -> int:
        """It is negative where there are too many. EC2 keeps refusing to delete the ENIs that are `written_off`."""
        forgiven = min(sum(eni.id in written_off for eni in self.counted), _MOST_STRANDED)
        return self.most - len(self.counted) + forgiven - creations


def of_instance(node: NodeState) -> EniLimit:
    return EniLimit(node.limits.enis if node.limits else 0, [eni for eni in node.enis.values() if eni.exists])


def of_pool(node: NodeState, name: str, pool: PoolSettings) -> EniLimit:
    """The primary ENI and other people's count for the default pool."""
    whole = of_instance(node)
    counted = [eni for eni in whole.counted if (eni.pool if eni.is_ours else DEFAULT_POOL) == name]
    return EniLimit(min(whole.most, pool.max_eni or whole.most), counted)
