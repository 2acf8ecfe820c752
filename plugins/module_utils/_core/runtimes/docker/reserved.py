"""Find out what Docker's request for a reserved address does not say: who asks, and whether anybody does."""

from __future__ import annotations

from ...errors import VpcnetError
from ...pool.reserved import requests
from ...pool.settings import Settings
from . import choices, engine

# Seconds of silence about the owner after which it counts as the one that asks. Each of its starts waits so long.
_PATIENCE, _PATIENCE_WITH_RIVALS = 0.25, 1.0


def is_restoring(settings: Settings, address: str, name: str) -> bool:
    """Whether the daemon is starting its old containers again. It answers nothing until it has."""
    if address not in settings.reserved and name not in settings.reserved_by_owner:
        return False
    try:
        engine.never_started()
    except VpcnetError:
        return not engine.has_answered()
    return False


def refuse_unless_owner_asks(settings: Settings, address: str) -> None:
    """Before Docker 29, no request names its container. This comes before the address is taken from anybody.

    Docker is silent about a container while it starts or connects it. So an owner that it describes is not asking.
    """
    entry = settings.reserved.get(address)
    if entry is None or not entry.owner:
        return
    try:
        containers = engine.containers(prompt=True)
        owners = [each for each in containers if each.name == entry.owner]
        others = [each for each in containers if each not in owners and _has_chosen(each, address)]
        patience = _PATIENCE_WITH_RIVALS if others else _PATIENCE
        if engine.silent_about(owners, patience, patience):
            return
        askers = engine.silent_about(others, _PATIENCE, _PATIENCE)
    except VpcnetError:
        return
    # The choice of a container that is being connected is not listed yet.
    raise requests.not_the_owner(
        address, entry.owner, " or ".join(each.name for each in askers[:3]) or "this container"
    )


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


def _has_chosen(container: engine.Container, address: str) -> bool:
    return any(chosen == address for _network, chosen in choices.chosen_by(container))
