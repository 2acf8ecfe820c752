"""The tags that say whose an ENI is."""

from __future__ import annotations

import time
from collections.abc import Mapping

# The pool that has the primary ENI, and every ENI of ours that lacks the tag POOL.
DEFAULT_POOL = "default"

OURS = "vpcnet:"  # how the keys begin that no user may set
FLEET = "vpcnet:fleet"
INSTANCE = "vpcnet:instance"
CREATED_AT = "vpcnet:created-at"
OWNER = "vpcnet:owner"
POOL = "vpcnet:pool"
NO_MANAGE = "node.k8s.amazonaws.com/no_manage"  # aws-node adopts every ENI that lacks it
PRIMARY = "vpcnet:primary"  # the policies in docs/iam know a primary ENI only by this
AWS_NODE_INSTANCE = "node.k8s.amazonaws.com/instance_id"  # on each ENI that aws-node manages
AWS_NODE_DESCRIPTION = "aws-K8S-"  # how the description of an ENI that it made begins


def ownership(owner: str, fleet: str, instance_id: str, now: float) -> dict[str, str]:
    return {OWNER: owner, FLEET: fleet, INSTANCE: instance_id, CREATED_AT: timestamp(now), NO_MANAGE: "true"}


def for_pool(pool: str, fleet: str, instance_id: str, now: float) -> dict[str, str]:
    """Those of a new ENI of this pool."""
    tags = ownership("pool", fleet, instance_id, now)
    if pool != DEFAULT_POOL:
        tags[POOL] = pool
    return tags


def pool_name(tags: Mapping[str, str]) -> str:
    return tags.get(POOL, DEFAULT_POOL)


def of_pool(tags: Mapping[str, str], instance_id: str) -> bool:
    """Whether the ENI belongs to any pool of this instance."""
    return tags.get(OWNER) == "pool" and tags.get(INSTANCE) == instance_id


def timestamp(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))
