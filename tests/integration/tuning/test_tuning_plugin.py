"""vpcnet-tuning where upstream's plugin is at fault, and through the verbs that the case file leaves out."""

import json
import os
from pathlib import Path

import pytest

TTL = "net.ipv4.ip_default_ttl"
ALL = {"mac": "02:AA:00:00:00:11", "mtu": 1400, "promisc": True, "allmulti": True, "txQLen": 250}


def test_sysctls_in_args_need_none_at_the_top(box):
    box.must("ADD", {"args": {"cni": {"sysctl": {TTL: "80"}}}})
    assert box.state()["sysctl"]["net/ipv4/ip_default_ttl"] == "80"


def test_a_value_that_the_kernel_refuses_rolls_back_all_else_and_its_side_effects(box):
    box.write("net/ipv6/conf/eth0/mtu", "1350")
    box.write("net/ipv4/conf/peer0/forwarding", "1")
    box.write("net/ipv4/conf/all/accept_redirects", "0")
    sysctls = {
        "net.ipv4.ip_forward": "1",
        "net.ipv4.ip_local_reserved_ports": "8080",
        "net.ipv4.tcp_syn_retries": "999",
    }
    assert "tcp_syn_retries to '999'" in box.refused("ADD", {**ALL, "sysctl": sysctls})


def test_a_failure_does_not_cost_the_link_its_ipv6_addresses(box):
    box.ip("address", "add", "fd00::2/64", "dev", "eth0", "nodad")
    box.refused("ADD", {"mtu": 1000, "sysctl": {TTL: "999"}})
    box.refused("ADD", {"sysctl": {"net.ipv6.conf.all.disable_ipv6": "1", TTL: "999"}})
    assert "fd00::2" in box.ip("address")


@pytest.mark.parametrize("step", [1, -1])
def test_an_interfaces_own_setting_wins_over_the_wide_one_in_any_order(box, step):
    pairs = [("net.ipv4.conf.IFNAME.forwarding", "0"), ("net.ipv4.ip_forward", "1")]
    box.must("ADD", {"sysctl": dict(pairs[::step])})
    found = box.state()["sysctl"]
    assert (found["net/ipv4/conf/eth0/forwarding"], found["net/ipv4/conf/peer0/forwarding"]) == ("0", "1")


def test_sysctls_that_bound_each_other_can_move_together(box):
    box.must("ADD", {"sysctl": {"net.ipv4.ipfrag_high_thresh": "2000", "net.ipv4.ipfrag_low_thresh": "1000"}})
    assert box.state()["sysctl"]["net/ipv4/ipfrag_high_thresh"] == "2000"


def test_two_spellings_conflict_unless_one_is_in_args(box):
    other = TTL.replace(".", "/")
    assert "two values" in box.refused("ADD", {"sysctl": {TTL: "70", other: "80"}})
    box.must("ADD", {"sysctl": {TTL: "70"}, "args": {"cni": {"sysctl": {other: "80"}}}})
    assert box.state()["sysctl"][other] == "80"


def test_del_after_two_adds_restores_the_first_originals_and_can_be_repeated(box):
    first = box.link()
    box.must("ADD", {"mtu": 1300})
    box.must("ADD", {**ALL, "sysctl": {TTL: "80"}})
    box.refused("ADD", {"mtu": 70000})
    box.must("DEL", ALL)
    box.must("DEL", ALL)
    assert box.link() == first
    assert box.state()["sysctl"]["net/ipv4/ip_default_ttl"] == "80"
    assert not list(box.backups.iterdir())


def test_false_turns_promisc_off_and_an_omitted_one_is_not_judged(box):
    box.ip("link", "set", "eth0", "promisc", "on")
    box.must("ADD", {"mtu": 1400})
    box.must("CHECK", {"mtu": 1400})
    assert box.link()["promisc"]
    box.must("ADD", {"promisc": False})
    assert not box.link()["promisc"]


def test_check_passes_however_the_kernel_spells_a_value(box):
    sysctls = {
        TTL: "0x50",
        "net.core.somaxconn": "0777",
        "net.ipv4.ip_local_port_range": "20000 61000",
        "net.ipv4.tcp_rmem": " 8192\n",
        "net.ipv4.ip_local_reserved_ports": "8082,8080,8081",
        "net.ipv4.neigh.IFNAME.retrans_time_ms": "1001",
        "net.ipv4.route.flush": "1",
        "net.ipv4.tcp_fastopen_key": "A-B-C-D",
        "net.ipv6.conf.IFNAME.stable_secret": "fd00::1",
    }
    box.must("ADD", {**ALL, "sysctl": sysctls})
    assert box.must("CHECK", {**ALL, "sysctl": sysctls}) is None


def test_check_names_each_drift_with_its_values(box):
    settings = {**ALL, "sysctl": {TTL: "80"}}
    box.must("ADD", settings)
    box.ip(*["link", "set", "eth0", "mtu", "1300", "txqueuelen", "7", "allmulticast", "off", "promisc", "off"])
    box.ip("link", "set", "eth0", "address", "02:00:00:00:00:09")
    box.write("net/ipv4/ip_default_ttl", "81")
    assert box.refused("CHECK", settings).split(": something")[0].split("; ") == [
        "mac of eth0 is 02:00:00:00:00:09, not 02:aa:00:00:00:11",
        "mtu of eth0 is 1300, not 1400",
        "promisc of eth0 is false, not true",
        "allmulti of eth0 is false, not true",
        "txqlen of eth0 is 7, not 250",
        "sysctl net/ipv4/ip_default_ttl is 81, not 80",
    ]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"sysctl": {TTL: ""}}, "has no value"),
        ({"sysctl": {TTL: None}}, "has no value"),
        ({"sysctl": {TTL: True}}, "string or a whole number"),
        ({"sysctl": {TTL: "99 100"}}, "is 99, not 99 100"),
        ({"mac": "02:aa:bb:cc:dd:ee:ff:11"}, "six bytes"),
        ({"mtu": 2**32 + 1400}, "use a number from"),
        ({"txQLen": 2**32 + 5}, "use a number from"),
        ({"mtu": 1200, "sysctl": {"net.ipv6.conf.IFNAME.accept_ra": "0"}}, "IPv6 needs 1280"),
        ({"prevResult": None, "mtu": 1400}, "no prevResult"),
        ({"prevResult": {"interfaces": [1]}, "mtu": 1400}, "prevResult"),
        ({"dataDir": "/proc/none", "mtu": 1400}, "cannot write /proc/none"),
    ],
)
def test_what_upstream_would_drop_or_cut_short_is_refused(box, settings, cause):
    assert cause in box.refused("ADD", settings)


def test_the_result_reports_the_kernels_state_on_the_containers_interface_alone(box):
    previous = box.previous_result("1.1.0")
    on_host = {"name": "eth0", "mac": "02:00:00:00:00:77", "mtu": 9001}
    previous["interfaces"].append(on_host)
    result = box.must("ADD", {"cniVersion": "1.1.0", "prevResult": previous, "mac": "02-AA-BB-CC-DD-EE", "mtu": 1400})
    inner = {"name": "eth0", "mac": "02:aa:bb:cc:dd:ee", "mtu": 1400, "sandbox": box.netns}
    assert result == {**previous, "interfaces": [inner, on_host]}


def test_attributes_go_before_the_ipv6_sysctls_that_depend_on_them(box):
    box.ip("link", "set", "eth0", "mtu", "1000")
    box.must("ADD", {"mtu": 1400, "sysctl": {"net.ipv6.conf.IFNAME.mtu": "1300"}})
    assert box.state()["sysctl"]["net/ipv6/conf/eth0/mtu"] == "1300"


def test_a_dotted_name_stays_one_component_on_write_and_check(make_box):
    box = make_box("lan0.42")
    settings = {"sysctl": {"net.ipv4.conf.IFNAME.arp_notify": "1"}}
    before = box.state()
    box.must("ADD", settings)
    box.must("CHECK", settings)
    assert box.changes_since(before) == {"sysctl": {"net/ipv4/conf/lan0.42/arp_notify": "1"}}
    box.write("net/ipv4/conf/lan0.42/arp_notify", "0")
    assert "lan0.42/arp_notify is 0" in box.refused("CHECK", settings)


@pytest.mark.parametrize("name", ["lan0/42", "..", "../../kernel"])
def test_a_name_that_could_leave_its_folder_is_refused(box, name):
    assert "CNI_IFNAME" in box.refused("ADD", {"sysctl": {"net.IFNAME.no_such_key": "1"}}, CNI_IFNAME=name)


def test_an_unreadable_allowlist_allows_nothing(box):
    settings = {"sysctl": {TTL: "80"}}
    box.allow(".*\n")
    box.allowlist.chmod(0)
    bound_by_modes = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    assert f"cannot read the allowlist {box.allowlist}" in box.refused("ADD", settings, prefix=bound_by_modes)
    box.allowlist.unlink()
    box.allowlist.symlink_to("gone")
    assert "cannot read the allowlist" in box.refused("ADD", settings)
    box.allowlist.unlink()
    box.allowlist.mkdir()
    assert "cannot read the allowlist" in box.refused("ADD", settings)


def test_the_allowlist_is_read_afresh_and_binds_add_alone(box):
    settings = {"sysctl": {TTL: "80"}}
    box.allow("\r\n^net\\.ipv4\\.ip_default_ttl$\r\n")
    box.must("ADD", settings)
    box.allow("")
    box.must("CHECK", settings)
    assert f"'{TTL}' is not allowed by {box.allowlist}" in box.refused("ADD", settings)
    box.allow("\ufeff^net\\.ipv4\\.ip_default_ttl$\n")
    assert "byte order mark" in box.refused("ADD", settings)
    box.allow("ttl\n# 1) core keys\n")
    assert "'# 1) core keys'" in box.refused("ADD", settings)


def test_a_bare_config_works_and_returns_an_empty_object(box):
    text = json.dumps({"name": "t", "type": "tuning", "mtu": 1400})
    assert box.must("ADD", text=text) == {}
    assert box.link()["mtu"] == 1400
    box.must("DEL", text=text)
    assert box.link()["mtu"] == 1500


@pytest.mark.parametrize("version", ["0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"])
def test_each_version_gets_its_result_back(box, version):
    assert version in box.must("VERSION")["supportedVersions"]
    result = box.must("ADD", {"cniVersion": version, "txQLen": 5})
    assert (result["cniVersion"], result["ips"]) == (version, box.previous_result()["ips"])


@pytest.mark.parametrize("netns", ["", "/run/netns/gone", "/etc/passwd"])
def test_del_succeeds_without_the_namespace(box, netns):
    box.must("ADD", {"mtu": 1400, "dataDir": "/run/elsewhere"})
    assert os.listdir("/run/elsewhere") == ["c1_eth0.json"]
    box.must("DEL", {"mtu": "junk", "dataDir": "/run/elsewhere"}, CNI_NETNS=netns)
    assert os.listdir("/run/elsewhere") == []


def test_del_succeeds_without_the_link(box):
    box.must("ADD", ALL)
    box.ip("link", "delete", "eth0")
    box.must("DEL", ALL)
    assert not list(box.backups.iterdir())


@pytest.mark.parametrize(
    ("saved", "cause"), [("{", "c1_eth0.json is not valid"), ('{"mtu": 70000}', "cannot set mtu 70000")]
)
def test_del_reports_once_what_it_cannot_restore(box, saved, cause):
    box.backups.mkdir(parents=True)
    (box.backups / "c1_eth0.json").write_text(saved)
    assert cause in box.refused("DEL")
    box.must("DEL")
    box.must("DEL", {"dataDir": 5})


def test_del_undoes_an_add_by_upstreams_plugin(box):
    box.backups.mkdir(parents=True)
    (box.backups / "c1_eth0.json").write_text('{"mtu":1450,"promisc":true,"txQLen":9}')
    box.must("DEL")
    assert box.link() == {"mac": "02:00:00:00:00:01", "mtu": 1450, "promisc": True, "allmulti": False, "txqlen": 9}


def test_gc_drops_only_its_own_networks_stale_backups(box):
    for container, network in (("live", "t"), ("dead", "t"), ("other", "u")):
        box.must("ADD", {"name": network, "mtu": 1400}, CNI_CONTAINERID=container)
    box.must("GC", {"cniVersion": "1.1.0", "cni.dev/valid-attachments": [{"containerID": "live", "ifname": "eth0"}]})
    assert sorted(os.listdir(box.backups)) == ["live_eth0.json", "other_eth0.json"]
    assert box.must("STATUS", {"cniVersion": "1.1.0"}) is None


def test_the_plugins_own_namespace_is_refused(box):
    assert "own namespace" in box.refused("ADD", {"sysctl": {TTL: "80"}}, CNI_NETNS="/proc/self/ns/net")
    assert Path("/proc/sys/net/ipv4/ip_default_ttl").read_text() == "64\n"
    assert "not a network namespace" in box.refused("ADD", {"mtu": 1400}, CNI_NETNS="/proc/self/ns/mnt")
