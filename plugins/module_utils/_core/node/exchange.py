"""What a node and the controller send each other under `refill: controller`: steps one way, outcomes the other."""

from __future__ import annotations

from ..codec import Codec
from ..pool.calls.failures import Failure
from ..pool.steps import DescribedEni, Outcome
from ..store.records import KINDS

CODEC = Codec([*KINDS, Outcome, Failure, DescribedEni])
