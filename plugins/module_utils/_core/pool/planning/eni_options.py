"""The connection-tracking timeouts and ENA Express of the pool's ENIs: the primary ENI's, unless an option says."""

from __future__ import annotations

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
    return Timeouts(
        given.tcp_established or found.tcp_established,
        given.udp_stream or found.udp_stream,
        given.udp or found.udp,
    )


def ena_express(settings: Settings, primary: EnaExpress) -> EnaExpress | None:
    """None if nobody has asked for anything, so that an ENI stays as it is."""
    if settings.ena_express is None and not primary.enabled:
        return None
    if settings.ena_express is False:
        return EnaExpress()
    udp = primary.udp if settings.ena_express_udp is None else settings.ena_express_udp
    return EnaExpress(enabled=True, udp=udp)
