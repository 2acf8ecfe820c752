"""Which pool a container gets. Whatever cannot be honoured is refused, since another pool has other groups."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from .. import messages, spelling
from ..errors import InvalidInput
from ..pool import pool_names
from ..pool.leases import leasing
from ..pool.settings import Settings
from ..pool.tags import DEFAULT_POOL

KEY = "pool"


def named_in(config: Mapping[str, Any]) -> str:
    """By our plugin's config, or by the options of a runtime's network. It is empty if they name none."""
    for key in keys_among(config):
        if key.lower() != KEY:
            raise InvalidInput(f"the network has the unknown key {key!r:.60}. Did you mean {KEY}?")
    given = list(messages.spellings(config, KEY, str).values())
    if len(given) > 1 or KEY in getattr(config, "repeated", ()):
        raise InvalidInput(f"the network gives {KEY} twice: keep one")
    return pool_names.parse(KEY, given[0]) if given else ""


def keys_among(keys: Iterable[str]) -> list[str]:
    """Those with which somebody means to choose a pool, however they are spelt."""
    return [key for key in keys if KEY in key.lower() or spelling.meant(key, (KEY,))]


def has_namespaces(settings: Settings) -> bool:
    return any(pool.namespaces for pool in settings.pools.values())


def choose(settings: Settings, named: str, namespace: str | None = None) -> str:
    """`named` is the network's pool, if it has one. A caller with no `namespace` is the node's root."""
    asked = named or DEFAULT_POOL
    leasing.check_pool(settings, asked)
    if namespace is None:
        return asked
    if listing := settings.pool_listing(namespace):
        if named not in ("", listing):
            raise InvalidInput(
                f"the namespace {namespace} has the pool {listing}, and cannot have the pool {named}: "
                "use a network that names no pool"
            )
        return listing
    if settings.pools[asked].namespaces:
        raise InvalidInput(
            f"the pool {asked} is not for the namespace {namespace!r:.70}: "
            "use another network, or add the namespace to that pool's namespaces"
        )
    return asked
