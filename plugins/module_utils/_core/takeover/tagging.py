"""The controller's part of a takeover and a handback: the tags that say whose an ENI is.

A node may not tag an ENI that exists, or it could make any its own. So only what EC2 shows on the instance is tagged.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

from ..changes import Change
from ..ec2 import calls
from ..ec2.client import Client, Ec2Error
from ..errors import VpcnetError
from ..pool import tags
from ..pool.steps import DescribedEni
from .survey import may_adopt

_OURS = (tags.OWNER, tags.FLEET, tags.INSTANCE, tags.CREATED_AT, tags.NO_MANAGE)


def as_ours(client: Client, seen: Sequence[DescribedEni], chosen: Collection[str], fleet: str) -> list[Change]:
    """aws-node's own tags stay. EC2 is asked whether it would allow each change."""
    changes = []
    for eni in seen:
        if eni.is_primary and eni.tags.get(tags.PRIMARY) != "true":
            changes.append(_setting(client, eni, {tags.PRIMARY: "true"}, "as a primary ENI"))
        elif not eni.is_primary and eni.id in chosen and may_adopt(eni) and not tags.of_pool(eni.tags, eni.instance_id):
            ours = tags.ownership("pool", fleet, eni.instance_id, time.time())
            changes.append(_setting(client, eni, ours, "as the pool's"))
    return changes


def as_theirs(client: Client, seen: Sequence[DescribedEni], expected: Collection[str] = ()) -> list[Change]:
    """An ENI that is leaving keeps our tags, so that the sweep finds it. `expected` are those that the node has."""
    if unseen := set(expected) - {eni.id for eni in seen if eni.state == "attached"}:
        raise VpcnetError(f"EC2 does not list {min(unseen)} on this instance yet: run vpcnet.cni.handback again")
    changes = []
    for eni in seen:
        if eni.state == "attached" and tags.of_pool(eni.tags, eni.instance_id):
            if tags.AWS_NODE_INSTANCE not in eni.tags:
                changes.append(_setting(client, eni, {tags.AWS_NODE_INSTANCE: eni.instance_id}, "as aws-node's"))
            keys = [{"Key": key} for key in _OURS]
            changes.append(_tried(client, f"take our tags off {eni.id}", "DeleteTags", Resources=[eni.id], Tags=keys))
    return changes


def _setting(client: Client, eni: DescribedEni, wanted: Mapping[str, str], words: str) -> Change:
    return _tried(client, f"tag {eni.id} {words}", "CreateTags", Resources=[eni.id], Tags=calls.tag_list(wanted))


def _tried(client: Client, summary: str, action: str, **parameters: Any) -> Change:
    try:
        client.call(action, DryRun=True, **parameters)
    except Ec2Error as error:
        if error.code != "DryRunOperation":
            raise VpcnetError(f"the controller cannot {summary}, for which it needs takeover.json: {error}") from None
    return Change(summary, partial(client.call, action, **parameters))
