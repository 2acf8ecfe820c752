"""The groups, timeouts, ENA Express and tags of the pool's ENIs: the primary ENI's, unless an option says."""

from __future__ import annotations

from collections.abc import Mapping

from .. import tags
from ..model import Eni
from ..settings import PoolSettings, Settings
from ..steps import EnaExpress, Timeouts


def groups(pool: PoolSettings, primary: tuple[str, ...]) -> tuple[str, ...]:
    return pool.security_groups or primary


def timeouts(settings: Settings, primary: Timeouts) -> Timeouts:
    return Timeouts(
        settings.tcp_established_timeout or primary.tcp_established,
        settings.udp_stream_timeout or primary.udp_stream,
        settings.udp_timeout or primary.udp,
    )


def with_timeouts(found: Timeouts, given: Timeouts) -> Timeouts:
    """EC2 keeps the timeouts that a call does not give."""
    return Timeouts(
        given.tcp_established or found.tcp_established,
        given.udp_stream or found.udp_stream,
        given.udp or found.udp,
    )


def ena_express(settings: Settings, primary: EnaExpress) -> EnaExpress:
    enabled = primary.enabled if settings.ena_express is None else settings.ena_express
    udp = primary.udp if settings.ena_express_udp is None else settings.ena_express_udp
    return EnaExpress(enabled, enabled and udp)


def declared_tags(settings: Settings, name: str) -> Mapping[str, str]:
    """Of the pool `name`. The others say whose the ENI is, and never change."""
    own = settings.pools[name].tags if name in settings.pools else {}
    of_pool = {} if name == tags.DEFAULT_POOL else {tags.POOL: name}
    return {**own, **of_pool, tags.FLEET: settings.fleet, tags.NO_MANAGE: "true"}


def is_beyond_mending(settings: Settings, eni: Eni, primary: Eni) -> bool:
    """The pool never changes the primary ENI, and EC2 has no call that takes a timeout back to its default."""
    wanted = timeouts(settings, primary.timeouts)
    if eni.role == "primary":
        return (eni.timeouts, eni.ena_express) != (wanted, ena_express(settings, eni.ena_express))
    return with_timeouts(eni.timeouts, wanted) != wanted
