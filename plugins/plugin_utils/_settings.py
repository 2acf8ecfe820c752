"""All that can be said against a host's variables without the host."""

from __future__ import annotations

from typing import Any

from ..module_utils._core.errors import InvalidInput
from ..module_utils._core.install import agent_units
from ..module_utils._core.install.cni import declared
from ..module_utils._core.interface_names import FIRST_INTERFACE
from ..module_utils._core.pool import settings
from ..module_utils._core.pool.leases import leasing
from ..module_utils._core.tuning import host
from ..module_utils._core.verify import traffic
from ..module_utils._glue import aws


def validate(given: dict[str, Any]) -> settings.Settings:
    """`given` is as _variables.read() returns it."""
    pool = settings.picked_from(given)
    aws.connection(given)
    agent_units.render(given["agent_environment"] or {}, pool.metrics_textfile)
    if (given["wait_timeout"] or 0) < 0:
        raise InvalidInput("wait_timeout is negative: use 0 or more")
    networks = declared.from_variables(given)
    declared.validate(networks)
    if pool.ipv6:
        for network in networks.every:
            for _kind, tuning in network.conflist.tunings(FIRST_INTERFACE):
                leasing.check_mtu(pool.ip_families, tuning.mtu or 0)
    host.parse(given["host_tuning"])
    for target in given["verify_targets"] or ():
        traffic.parse_target(target)
    return pool
