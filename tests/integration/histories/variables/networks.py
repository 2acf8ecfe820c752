"""The networks that runtimes find, and what each gives a container."""

from integration.histories import views
from integration.histories.subject import CONF_DIRS, OTHER_NETWORK
from integration.histories.table import variable
from vpclab import layout
from vpclab.testing.node import IMAGE

_KEEPALIVE, _ARP_NOTIFY = "net.ipv4.tcp_keepalive_time", "net.ipv4.conf.IFNAME.arp_notify"
_BIN_DIRS = ("/usr/lib/cni", "/opt/cni/bin")  # the lab's runtime looks in both
_RIVAL = "05-rival.conflist"


def _has_room(step):
    """For a few more containers."""
    return step["refill"] != "controller" and step.lacks("max_eni", "max_addresses")


def _first_network(scene):
    """The one that containerd gives its containers."""
    return next(iter(scene.subject.conflists(scene.step).values()))["name"]


def _ours(step):
    return step["network_name"] or "vpcnet"


@variable(
    "container_tuning",
    {"mtu": 1400, "sysctl": {_KEEPALIVE: 300}},
    {"promisc": True, "sysctl": {_ARP_NOTIFY: 1}},
    on_containers=True,
)
def _(scene, value):
    tuning = value or {}
    for view in scene.views:
        assert view["link"]["mtu"] == tuning.get("mtu", scene.step["mtu"] or 9001)
        assert ("PROMISC" in view["link"]["flags"]) == ("promisc" in tuning)
        for key, wanted in ((_KEEPALIVE, "300"), (_ARP_NOTIFY, "1")):
            assert (view["sysctls"][key.replace("IFNAME", "eth0")] == wanted) == (key in tuning.get("sysctl", ()))


@variable(
    "chained_plugins",
    [{"type": "vpcnet-tuning", "txQLen": 500}],
    [{"type": "vpcnet-tuning", "allmulti": True}],
    on_containers=True,
)
def _(scene, value):
    (plugin,) = value or [{}]
    for view in scene.views:
        assert (view["link"].get("txqlen") == 500) == ("txQLen" in plugin)
        assert ("ALLMULTI" in view["link"]["flags"]) == ("allmulti" in plugin)


@variable(
    "tuning_allowlist",
    [_KEEPALIVE, _ARP_NOTIFY, "net.core.somaxconn"],
    "^net\\.ipv4\\.\n",
    on_containers=True,
    moment="limit",
)
def _(scene, value):
    allowed = {
        "net.core.somaxconn": not isinstance(value, str),
        "net.ipv4.tcp_fin_timeout": not isinstance(value, list),
    }
    for container, _eni in scene.subject.one_of_each_kind(scene.subject.probes).values():
        for key, is_allowed in allowed.items():
            config = {"cniVersion": "1.0.0", "name": "asking", "type": "vpcnet-tuning", "sysctl": {key: "77"}}
            scene.node.cni("ADD", container.name, config=config | {"prevResult": container.result.json})
            assert (container.sh(["sysctl", "-n", key]) == "77") == is_allowed
            scene.node.cni("DEL", container.name, config=config)


@variable("network_name", "fabric", "edge", on_containers=True)
def _(scene, _value):
    networks = {lease["container_id"]: lease["network"] for lease in scene.node.status()["leases"]}
    assert {networks[container.name] for container, _eni in scene.containers} == {_ours(scene.step)}
    names = {each["name"] for each in scene.subject.conflists(scene.step).values()}
    assert names & {"vpcnet", "fabric", "edge"} == {_ours(scene.step)}


@variable(
    "networks",
    [{"name": "builds", "tuning": {"mtu": 1300}}, {"name": "batch", "tuning": {"mtu": 1320}}],
    [{"name": "builds", "tuning": {"mtu": 1350}, "filename": "60-builds.conflist"}],
    moment="limit",
    shows=_has_room,
)
def _(scene, value):
    names = [each["name"] for each in scene.subject.conflists(scene.step).values()]
    assert sorted(name for name in names if name in ("builds", "batch")) == sorted(each["name"] for each in value or ())
    for network in value or ():
        started = scene.start(config=scene.subject.conflist(scene.step, network["name"]))
        assert [view["link"]["mtu"] for view in views.of(scene.node, started, 0.1)] == [network["tuning"]["mtu"]]


@variable("cni_conf_dir", *CONF_DIRS[1:])
def _(scene, value):
    """The containers have started by the conflist in that folder."""
    with_ours = [folder for folder in CONF_DIRS if any(scene.node.file(folder).glob("*vpcnet.conflist"))]
    assert with_ours == [value or CONF_DIRS[0]]


@variable("cni_bin_dir", *_BIN_DIRS)
def _(scene, value):
    program = f"{value or '/opt/cni/bin'}/vpcnet"
    assert "supportedVersions" in scene.node.sh([program], env={"CNI_COMMAND": "VERSION"}, input="{}")


@variable("cni_state", "staged", "active")
def _(scene, value):
    assert (_first_network(scene) == _ours(scene.step)) == (value != "staged")


def _place_a_rival(subject, step):
    """Without the variable `site` refuses a node that has one, so then the operator has deleted it."""
    if step.before("take_over") and (not step["take_over"] or step["cni_conf_dir"] != step.before("cni_conf_dir")):
        subject.node.sh("rm -f " + " ".join(f"{folder}/{_RIVAL}*" for folder in CONF_DIRS))
    folder = step["cni_conf_dir"] or CONF_DIRS[0]
    if step["take_over"] and not any(subject.node.file(folder).glob(f"{_RIVAL}*")):
        subject.node.put(f"{folder}/{_RIVAL}", OTHER_NETWORK.replace("other", "rival"))


@variable(
    "take_over",
    True,
    False,
    prepare=_place_a_rival,
    shows=lambda step: step["take_over"] and step["cni_state"] != "staged",
)
def _(scene, _value):
    assert _first_network(scene) == _ours(scene.step)


@variable("prove_start", False, True)
def _(scene, value):
    proofs = [task.result for task in scene.play.tasks if task.host == scene.node.name and "outcome" in task.result]
    assert {proof["outcome"] for proof in proofs} == {"unproved" if value is False else "ready"}


def _runtimes_fit(step):
    """Nomad looks for plugins only in the default folder."""
    return step.system == "debian13" and not ("nomad" in step["runtimes"] and step["cni_bin_dir"] == _BIN_DIRS[0])


@variable(
    "runtimes",
    *(["docker"], ["podman", "nomad"]),
    moment="limit",
    needs=_runtimes_fit,
    shows=_has_room,
)
def _(scene, value):
    node, network = scene.node, _ours(scene.step)
    wanted = value or ["docker", "podman"]
    vpc = layout.CONTROLLER_ADDRESS if scene.step.has_ipv4 else layout.CONTROLLER_IPV6_ADDRESS
    for engine in ("docker", "podman"):
        done = node.run([engine, "run", "--rm", "--network", network, IMAGE, "ping", "-c1", "-w10", vpc])
        assert (done.returncode == 0) == (engine in wanted), f"{engine}: {done.stderr}"
    assert node.exists(f"/opt/cni/config/{network}.nomad.conflist") == ("nomad" in wanted)
