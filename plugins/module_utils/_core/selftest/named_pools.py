"""The steps for named pools. Each part has a journal of its own, and begins once the part before it is put back."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from ..pool import steps, tags
from . import new_eni
from .context import Context
from .group_checks import GroupChecks
from .report import Report


def run(report: Report, context: Context, begin: Callable[[], None], namespaces: ExitStack) -> None:
    """`begin` starts a part. The caller puts the last one back, and closes `namespaces` after that."""

    def try_pool(name: str) -> str:
        tried = new_eni.subnets_with_room(context, name)
        for subnet in tried:
            begin()
            _try_eni(context, name, subnet)
        return f"It tried {', '.join(tried)}."

    for name in context.settings.pools:
        claim = f"EC2 gives an ENI the groups and tags of the pool {name}, in each of its subnets that has room."
        report.step(f"pool_{name}", claim, partial(try_pool, name))
    GroupChecks(report, context, namespaces).run(begin)


def _try_eni(context: Context, name: str, subnet: str) -> None:
    """It is never attached, so it needs no place. A pool sets groups and tags back when somebody changes them."""
    step = new_eni.creation(context, name, subnet, time.time())
    eni = context.create(step)
    context.wait_for_read(
        eni.id, lambda read: (set(read.groups), tags.pool_name(read.tags)) == (set(step.groups), name)
    )
    context.call(steps.SetGroups(eni.id, step.groups), new_eni.is_too_early)
    if name != tags.DEFAULT_POOL:
        context.call(steps.SetTags(eni.id, {tags.POOL: name}), new_eni.is_too_early)
