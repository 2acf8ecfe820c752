"""The classes that the store and rescue.json hold.

Their names, and those of their fields, are on users' disks. A new field with a default needs nothing more until a
release has it. Any other change needs a new format, with its step in migrations.py. A test holds the names to a
recorded store.
"""

from __future__ import annotations

import typing

from ..codec import Codec
from ..pool import model, steps
from ..pool.planning.auto_policy import Demand
from ..pool.reserved.state import Custody

KINDS = (
    model.NodeState,
    model.PoolState,
    model.Identity,
    model.Eni,
    model.Block,
    model.Owner,
    model.Lease,
    model.Waiter,
    Custody,
    model.PendingAssignment,
    model.Job,
    model.Backoff,
    model.Refusal,
    model.Shortage,
    Demand,
    steps.Limits,
    steps.Subnet,
    steps.Timeouts,
    steps.EnaExpress,
    *typing.get_args(steps.Step),
)
CODEC = Codec(KINDS)
