"""Tuning on a node that `site` has set up, with real containers."""

import pytest
from integration.settling import settle

ALLOWLIST = "/etc/cni/tuning/allowlist.conf"
CONFLIST = "/etc/cni/net.d/10-vpcnet.conflist"
MAC = "02:aa:bb:cc:dd:ee"
VARIABLES = {
    "vpcnet_warm_ip_target": 3,
    "vpcnet_container_tuning": {"mtu": 1400, "sysctl": {"net.core.somaxconn": 777}},
    "vpcnet_chained_plugins": [
        {"type": "vpcnet-tuning", "mac": MAC.upper(), "sysctl": {"net.ipv4.conf.IFNAME.arp_notify": True}}
    ],
    "vpcnet_tuning_allowlist": ["net.core.somaxconn", r"^net\.ipv4\.conf\.IFNAME\.[a-z_]{1,20}$"],
    "vpcnet_host_tuning": {"enis": {"txqlen": 4321, "sysctl": {"net.ipv4.conf.IFNAME.arp_announce": 2}}},
}


@pytest.fixture(scope="module")
def tuned(lab):
    node = lab.launch()
    node.play("vpcnet.cni.site", vars=VARIABLES)
    return node


def role(name, **variables):
    return {"hosts": "vpcnet", "gather_facts": False, "roles": [f"vpcnet.cni.{name}"], "vars": VARIABLES | variables}


def leases(node):
    return node.status()["leases"]


def eni_links(node):
    macs = {eni["MacAddress"] for eni in node.enis()}
    return [link for link in node.json("ip -j link") if link.get("address") in macs]


def test_a_container_sees_its_tuning_and_has_traffic_after_a_chained_mac_change(tuned, launch):
    container = tuned.podman_run()
    sysctls = ["/proc/sys/net/core/somaxconn", "/proc/sys/net/ipv4/conf/eth0/arp_notify"]
    attributes = ["/sys/class/net/eth0/mtu", "/sys/class/net/eth0/address"]
    assert tuned.sh(["podman", "exec", container.name, "cat", *sysctls, *attributes]).split() == [
        "777",
        "1",
        "1400",
        MAC,
    ]
    neighbour = launch()
    assert container.ping(neighbour)
    assert neighbour.ping(container)
    assert tuned.ping(container)
    container.stop()


def test_check_passes_after_add_and_fails_after_drift(tuned):
    container = tuned.add()
    checked = tuned.cni("CHECK", container.name)
    assert checked.ok, checked.stdout
    container.sh("echo 778 > /proc/sys/net/core/somaxconn")
    assert "somaxconn is 778, not 777" in tuned.cni("CHECK", container.name).json["msg"]
    container.stop()


@pytest.mark.parametrize(
    ("allowed", "denied"), [("IFNAME", "net.core.somaxconn"), ("somaxconn", "net.ipv4.conf.IFNAME.arp_notify")]
)
def test_a_container_with_a_denied_sysctl_does_not_start_and_holds_no_lease(tuned, allowed, denied):
    installed, before = tuned.read(ALLOWLIST), leases(tuned)
    tuned.put(ALLOWLIST, allowed)
    try:
        done = tuned.run("podman run --rm --network vpcnet localhost/bb:1 echo started")
    finally:
        tuned.put(ALLOWLIST, installed)
    assert (bool(done.returncode), done.stdout) == (True, "")
    assert f"'{denied}' is not allowed by {ALLOWLIST}" in done.stderr
    assert leases(tuned) == before


@pytest.mark.extended
def test_an_eni_that_is_attached_later_gets_the_settings(tuned):
    def tuned_enis():
        links = eni_links(tuned)
        announce = [tuned.read(f"/proc/sys/net/ipv4/conf/{link['ifname']}/arp_announce") for link in links]
        return [link["txqlen"] for link in links], announce

    assert tuned_enis() == ([4321], ["2\n"])
    containers = tuned.add_many(9)
    settle(tuned, enis=2)
    assert tuned_enis() == ([4321] * 2, ["2\n"] * 2)
    tuned.stop(*containers)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"mtu": 1400}, "one owner, vpcnet_mtu"),
        ({"mac": MAC}, "is an ENI"),
        ({"sysctl": {"net.ipv4.conf.IFNAME.rp_filter": 1}}, "would lose traffic"),
    ],
)
@pytest.mark.extended
def test_the_role_refuses_what_would_break_a_pool_eni(tuned, setting, cause):
    link = eni_links(tuned)[0]
    stored = tuned.read("/etc/vpcnet/tuning.json")
    play = tuned.play([role("tuning", vpcnet_host_tuning={"interfaces": {link["ifname"]: setting}})], may_fail=True)
    assert cause in play.failed[0].result["msg"]
    assert (eni_links(tuned)[0], tuned.read("/etc/vpcnet/tuning.json")) == (link, stored)


@pytest.mark.extended
def test_an_older_conflist_is_named_moved_on_request_and_back_when_staged(boot):
    tuned = boot()
    old = "/etc/cni/net.d/05-old.conflist"
    tuned.put(old, {"cniVersion": "1.0.0", "name": "old", "plugins": [{"type": "bridge"}]})
    container = tuned.podman_run()
    play = tuned.play([{"vpcnet.cni.cni_config": given} for given in ({}, {"take_over": True}, {"state": "staged"})])
    results = [task.result for task in play.tasks]
    assert [(each["rivals"], each["moved"]) for each in results] == [([old], []), ([], [old]), ([], [])]
    assert f"{old} sorts before" in play.output
    assert (tuned.exists(old), tuned.exists(CONFLIST)) == (True, False)
    container.stop()
    assert container.address not in [lease["address"] for lease in leases(tuned)]
