"""What happens to both nodes. Each event yields once, in its middle, where the test probes and begins flows."""

from integration.differential import firewalls
from integration.nodes import START, STOP


def container_restart(twin):
    twin.leave("web")
    twin.runtime.stop(twin.specs["web"])
    yield
    twin.runtime.start(twin.specs["web"])
    twin.enter("web")


def runtime_restart(twin):
    """podman has no daemon, and sets its containers' networks up anew instead."""
    if twin.scenario.runtime != "docker":
        yield
        twin.runtime.reload()
        return
    twin.leave(*twin.specs)
    twin.runtime.shut_down()
    yield
    twin.runtime.come_back()
    twin.enter(*twin.specs)
    _save_dockers_new_order(twin)


def agent_restart(twin):
    _on_ours(twin, STOP)
    yield
    _on_ours(twin, START)


def reboot(twin):
    twin.leave(*twin.places)
    twin.node.reboot()
    twin.furnish()
    yield
    twin.runtime.come_back(*twin.specs.values())
    twin.enter(*twin.specs)
    _save_dockers_new_order(twin)


def prune(twin):
    idle = twin.specs["web"], twin.specs["peer"]
    twin.leave("web", "peer")
    twin.runtime.stop(*idle)
    twin.runtime.prune()
    yield
    twin.runtime.start(*idle)
    twin.enter("web", "peer")


def lockdown(twin):
    """For a while, a further firewall forwards only for bridges."""
    twin.node.sh(["nft", firewalls.LOCKDOWN])
    yield
    twin.node.sh("nft delete table inet lockdown")


def flush(twin):
    return _before_the_agent_can_act(twin, "nft flush ruleset")


def reload(twin):
    return _before_the_agent_can_act(twin, "systemctl restart firewall")


def restore(twin):
    """The ruleset was saved before the scenario's first event, so it may be stale."""
    return _before_the_agent_can_act(twin, firewalls.RESTORE)


def _before_the_agent_can_act(twin, command):
    """A paused agent makes the gap before its repair last as long as the probes do, on a machine of any speed."""
    _on_ours(twin, "systemctl kill --signal STOP vpcnet-agent")
    twin.node.sh(command)
    yield
    _on_ours(twin, "systemctl kill --signal CONT vpcnet-agent")


def _save_dockers_new_order(twin):
    """Docker starts its containers at once, so two on a bridge may swap addresses, on one node and not the other."""
    scenario = twin.scenario
    if scenario.runtime == "docker" and scenario.is_beside_a_bridge and "restore" in scenario.events:
        twin.node.sh(firewalls.SAVE)


def _on_ours(twin, command):
    if twin.is_ours:
        twin.node.sh(command)


EVENTS = {
    event.__name__.replace("_", "-"): event
    for event in (container_restart, runtime_restart, agent_restart, reboot, prune, lockdown, flush, reload, restore)
}
# In the middle of the others, something is away on purpose, so only what is closed is compared.
WITHOUT_OUTAGE = ("agent-restart", "lockdown")
