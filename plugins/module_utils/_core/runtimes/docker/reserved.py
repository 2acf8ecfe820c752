"""Find out what Docker's request for a reserved address does not say: who asks, and whether anybody does."""

from __future__ import annotations

from ...errors import VpcnetError
from ...pool.reserved import requests
from ...pool.settings import Settings
from . import choices, engine


def is_restoring(settings: Settings, address: str, name: str) -> bool:
    """Whether the daemon is starting its old containers again. It answers nothing until it has."""
    if address not in settings.reserved and name not in settings.reserved_by_owner:
        return False
    try:
        engine.never_started()
    except VpcnetError:
        return not engine.has_answered()
    return False


def refuse_if_only_others_choose(settings: Settings, address: str) -> None:
    """Before Docker 29, no request names its container. This comes before the address is taken from anybody."""
    entry = settings.reserved.get(address)
    if entry is None or not entry.owner:
        return
    try:
        containers = engine.containers(prompt=True)
    except VpcnetError:
        return
    if any(each.name == entry.owner for each in containers):  # it may be connecting, which its entry does not show yet
        return
    choosers = [each.name for each in containers if any(chosen == address for _, chosen in choices.chosen_by(each))]
    raise requests.not_the_owner(address, entry.owner, " or ".join(choosers[:3]) or "this container")


def refuse_if_another_joins(settings: Settings, address: str, network: str, endpoint: str) -> None:
    """At the Join, Docker has a name for the endpoint."""
    entry = settings.reserved.get(address)
    if entry is None or not entry.owner:
        return
    try:
        name = engine.names_on(network, prompt=True).get(endpoint)
    except VpcnetError:
        return
    if name not in (None, entry.owner):
        raise requests.not_the_owner(address, entry.owner, str(name))
