"""The connection-tracking timeouts and ENA Express of the pool's ENIs: the primary ENI's, unless an option says."""

from __future__ import annotations

from dataclasses import astuple

from ..settings import Settings
from ..steps import EnaExpress, Timeouts


def timeouts(settings: Settings, primary: Timeouts) -> Timeouts:
    return Timeouts(
        settings.tcp_established_timeout or primary.tcp_established,
        settings.udp_stream_timeout or primary.udp_stream,
        settings.udp_timeout or primary.udp,
    )


def with_timeouts(found: Timeouts, given: Timeouts) -> Timeouts:
    """EC2 keeps the timeouts that a call does not give."""
    return Timeouts(*(new or old for old, new in zip(astuple(found), astuple(given))))


def ena_express(settings: Settings, primary: EnaExpress) -> EnaExpress | None:
    """None if nobody has asked for anything, so that an ENI stays as it is."""
    if settings.ena_express is None and not primary.enabled:
        return None
    enabled = settings.ena_express is not False
    return EnaExpress(
        enabled, enabled and (primary.udp if settings.ena_express_udp is None else settings.ena_express_udp)
    )
