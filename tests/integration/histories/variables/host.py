"""The host's own settings, and the agent."""

import time

from integration.histories.table import variable
from integration.nodes import agent_pid, link_of

_NETWORKD_PID = "systemctl show --property MainPID --value systemd-networkd"
_SYSCTLS = ({"net.core.somaxconn": 777, "net.ipv4.tcp_fin_timeout": 33}, {"net.core.somaxconn": 888})
_ARP_ANNOUNCE = "net.ipv4.conf.IFNAME.arp_announce"
_LISTENERS = {"9641": "127.0.0.1:9641", "0.0.0.0:9642": "127.0.0.1:9642"}


def _link(node, name):
    return node.json(["ip", "-json", "link", "show", name])[0]


@variable("host_tuning.sysctl", *_SYSCTLS, moment="rest")
def _(scene, value):
    for key in _SYSCTLS[0]:
        found = int(scene.node.sh(["sysctl", "-n", key]))
        assert found == value[key] if key in (value or ()) else found not in (each.get(key) for each in _SYSCTLS)


@variable("host_tuning.enis", {"txqlen": 2000}, {"sysctl": {_ARP_ANNOUNCE: 2}}, on_containers=True)
def _(scene, value):
    for _container, eni in scene.containers:
        name = link_of(scene.node, eni)
        assert (_link(scene.node, name)["txqlen"] == 2000) == ("txqlen" in (value or ()))
        assert (scene.node.sh(["sysctl", "-n", _ARP_ANNOUNCE.replace("IFNAME", name)]) == "2") == (
            "sysctl" in (value or ())
        )


@variable("host_tuning.interfaces", {"lo": {"mtu": 16000}}, {"eth0": {"allmulti": True}}, moment="rest")
def _(scene, value):
    assert (_link(scene.node, "lo")["mtu"] == 16000) == ("lo" in (value or ()))
    assert ("ALLMULTI" in _link(scene.node, "eth0")["flags"]) == ("eth0" in (value or ()))


def _first_step_of(step):
    return step if step.is_first else _first_step_of(step.previous)


def _run_networkd(subject, step):
    """A restart is due only at the first play, so the nodes have networkd in the histories that allow it then."""
    if _first_step_of(step)["allow_restart"] and not subject.node.succeeds("systemctl is-enabled systemd-networkd"):
        subject.node.use_networkd()
        # The lab's eth0 never counts as configured, so a boot would wait for two minutes.
        subject.node.sh("systemctl mask systemd-networkd-wait-online")
        subject.node.sh(f"{_NETWORKD_PID} >/run/networkd-before")


@variable(
    "allow_restart",
    True,
    False,
    moment="rest",
    prepare=_run_networkd,
    shows=lambda step: step.is_first and step["allow_restart"],
)
def _(scene, _value):
    assert scene.node.sh(_NETWORKD_PID) not in ("0", scene.node.sh("cat /run/networkd-before"))


@variable("agent_environment", {"SITE": "north", "RACK": 7}, {"SITE": 'a "b" $c'})
def _(scene, value):
    found = dict(
        each.split("=", 1) for each in scene.node.read(f"/proc/{agent_pid(scene.node)}/environ").split("\0")[:-1]
    )
    assert {name: found[name] for name in ("SITE", "RACK") if name in found} == {
        name: str(text) for name, text in (value or {}).items()
    }


# With `false` these two leave a running agent and its pool as they are, so they are for a node's first play.
@variable(
    "agent_start",
    False,
    True,
    moment="rest",
    needs=lambda step: step.has_agent or (step.is_first and step["reconcile"] is False),
)
def _(scene, value):
    assert scene.node.succeeds("systemctl is-active vpcnet-agent") == (value is not False)


@variable(
    "reconcile",
    False,
    True,
    moment="rest",
    needs=lambda step: step["reconcile"] or (not step.has_agent and step.lacks("state")),
)
def _(scene, value):
    calls = scene.calls(scene.node.name, scene.before_play)
    assert bool(calls) == (value is not False) or scene.step["refill"] == "controller"


@variable("metrics_textfile", "/var/lib/node_exporter/vpcnet.prom", "/srv/metrics/pool.prom")
def _(scene, value):
    if value:
        assert scene.node.eni_id in scene.node.read(value)
        assert time.time() - scene.node.file(value).stat().st_mtime < 60
    assert scene.node.sh("find /var/lib /srv -maxdepth 2 -name '*.prom'").split() == [value] * bool(value)


@variable("metrics_listen", *_LISTENERS)
def _(scene, value):
    for given, target in _LISTENERS.items():
        page = scene.node.run(["curl", "--silent", f"http://{target}/metrics"]).stdout
        assert (scene.node.eni_id in page) == (given == value)
