"""Who is refused a port that somebody has already."""

import errno

from integration.differential.probes import PROTOCOLS, PUBLISHED, SERVED
from integration.differential.runtimes import Port, Refused, Spec

_PORTS = {"port-of-ours": PUBLISHED["web"], "port-of-bridge": PUBLISHED["neighbour"], "port-of-host": SERVED}


def containers(scenario):
    if scenario.pool:
        return [Spec("rival", ("main",), (Port(PUBLISHED["web"] + 100, SERVED, "tcp"),))]
    wanted = {"main": _PORTS[scenario.rival], "side": PUBLISHED["web"]}
    return [Spec("rival", (role,), (Port(port, SERVED, scenario.rival_protocol),)) for role, port in wanted.items()]


def refusal_of_container(spec, twin):
    """What its user is told, or None if it starts. It is gone afterwards."""
    try:
        twin.runtime.run(spec)
    except Refused as refusal:
        return str(refusal)
    finally:
        twin.runtime.remove(spec)
    return None


def refusals_of_host_program(twin):
    """The protocols and families in which a program of the node cannot have web's port."""
    refused = set()
    for protocol in PROTOCOLS:
        for family in twin.scenario.families:
            try:
                twin.places["node"].bound(family, protocol, PUBLISHED["web"]).close()
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
                refused.add((protocol, family))
    return refused
