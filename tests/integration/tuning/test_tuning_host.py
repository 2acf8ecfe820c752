"""What the module tuning and the role tuning do to the kernel, without the cost of Ansible."""

from pathlib import Path

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core import paths
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import VpcnetError
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node.session import Session
from ansible_collections.vpcnet.cni.plugins.module_utils._core.tuning import host, options
from ansible_collections.vpcnet.cni.plugins.module_utils._core.tuning.apply import host_tuning, task, watch

TTL = "net.ipv4.ip_default_ttl"


def present(box, check=False, **given):
    return task.apply(options.parse(given, box.ifname, "task"), box.ifname, box.name, Session(), check=check)


def absent(box, ifname="eth0", check=False, **given):
    return task.restore(options.parse(given, ifname, "task"), ifname, box.netns, check=check)


def converge(box, settings, check=False):
    with box.inside():
        return [str(difference) for difference in host_tuning.converge(host.parse(settings), Session(), check=check)]


def test_absent_restores_the_first_originals(box):
    before = box.state()
    present(box, mtu=1400, mac="02:AA:00:00:00:11", sysctl={TTL: 70, "net.ipv4.ip_local_reserved_ports": 80})
    present(box, mtu=1300, promisc="yes", sysctl={TTL: 80})
    assert len(absent(box, check=True)) == 5
    assert box.link()["mtu"] == 1300
    assert len(absent(box)) == 5
    assert box.changes_since(before) == {}
    assert absent(box) == []


def test_absent_with_settings_restores_just_those(box):
    before = box.state()
    present(box, txqlen=5, allmulti=True, sysctl={TTL: 70, "net.core.somaxconn": 777})
    absent(box, txqlen=5, sysctl={"net/ipv4/ip_default_ttl": 70})
    assert absent(box, "peer0") == []
    assert box.changes_since(before) == {"allmulti": True, "sysctl": {"net/core/somaxconn": "777"}}
    absent(box, "")
    assert box.changes_since(before) == {}


@pytest.mark.parametrize("value", ["20000 61000", "20000\t61000", " 20000   61000 ", [20000, 61000]])
def test_a_second_run_changes_nothing_however_fields_are_parted(box, value):
    before = box.state()
    wanted = {"mac": "02:AA:BB:CC:DD:EE", "sysctl": {"net.ipv4.ip_local_port_range": value}}
    assert len(present(box, check=True, **wanted)) == 2
    assert box.changes_since(before) == {}
    assert len(present(box, **wanted)) == 2
    assert present(box, **wanted) == []


def test_a_failed_task_records_no_originals(box):
    with pytest.raises(VpcnetError, match="Invalid argument"):
        present(box, txqlen=5, sysctl={TTL: 999})
    box.ip("link", "set", "eth0", "txqueuelen", "7")
    assert absent(box) == []


def test_originals_do_not_pass_to_a_new_link_or_namespace_of_the_same_name(box, make_box):
    box.ip("link", "set", "eth0", "txqueuelen", "7")
    present(box, txqlen=5)
    box.ip("link", "delete", "eth0")
    box.make_link()
    assert absent(box) == []
    box.write("net/ipv4/ip_default_ttl", "7")
    present(box, sysctl={TTL: 70})
    box.ip("netns", "delete", box.name)
    assert absent(box) == []
    assert absent(make_box()) == []


def test_a_task_honours_the_allowlist(box):
    box.allow("^net\\.core\\.\n")
    with pytest.raises(VpcnetError, match=f"'{TTL}' is not allowed by {box.allowlist}"):
        present(box, mtu=1400, sysctl={TTL: 70})
    assert box.link()["mtu"] == 1500


@pytest.mark.parametrize(
    ("ifname", "netns", "cause"),
    [
        ("", "box", "name it with interface"),
        ("a b", "box", "1 to 15 bytes"),
        ("eth9", "box", "no interface 'eth9'"),
        ("eth0", "", "netns is ''"),
        ("eth0", "../box", "netns is '../box'"),
        ("eth0", "gone", "no network namespace at /run/netns/gone"),
    ],
)
def test_a_wrong_target_is_named(box, ifname, netns, cause):
    with pytest.raises(VpcnetError, match=cause):
        task.apply(options.parse({"mtu": 1400}, ifname, "task"), ifname, netns, Session(), check=True)


def test_what_leaves_the_hosts_settings_is_undone_and_the_rest_stays(box):
    before = box.state()
    ipv6 = {"sysctl": {"net.ipv6.conf.IFNAME.mtu": 1300}}
    converge(box, {"sysctl": {TTL: 70}, "interfaces": {"eth0": {"mtu": 1400, **ipv6}}})
    fewer = {"interfaces": {"eth0": ipv6}}
    expected = ["mtu of eth0 is 1400, not 1500", "sysctl net/ipv4/ip_default_ttl is 70, not 64"]
    assert converge(box, fewer, check=True) == converge(box, fewer) == expected
    assert box.changes_since(before) == {"sysctl": {"net/ipv6/conf/eth0/mtu": "1300"}}
    assert converge(box, fewer) == []
    converge(box, {})
    assert box.changes_since(before) == {}


def test_the_hosts_settings_apply_all_or_none(box):
    before = box.state()
    with pytest.raises(VpcnetError, match="mtu 70000 on peer0"):
        converge(box, {"sysctl": {TTL: 70}, "interfaces": {"eth0": {"txqlen": 5}, "peer0": {"mtu": 70000}}})
    assert box.changes_since(before) == {}


def test_a_pools_forwarding_is_neither_turned_off_nor_restored_to_off(box):
    box.write("net/ipv4/ip_forward", "0")
    converge(box, {"sysctl": {"net.ipv4.ip_forward": 1}})
    paths.SETTINGS.touch()
    with pytest.raises(VpcnetError, match="containers would lose traffic"):
        converge(box, {"sysctl": {"net.ipv4.conf.all.forwarding": False}})
    assert converge(box, {}) == []
    assert box.state()["sysctl"]["net/ipv4/ip_forward"] == "1"


def test_at_boot_a_missing_or_refusing_interface_does_not_stop_the_rest(box):
    interfaces = {"absent0": {"txqlen": 5}, "eth0": {"txqlen": 5}}
    store({"sysctl": {TTL: 999}, "interfaces": interfaces})
    with box.inside(), pytest.raises(VpcnetError, match="ip_default_ttl to '999'"):
        host_tuning.apply_stored(Session())
    assert box.link()["txqlen"] == 5


def store(settings):
    host_tuning.STORED.write_text(host_tuning.render(host.parse(settings)))


def test_at_boot_a_missing_or_refused_setting_does_not_stop_those_beside_it(box):
    before = box.state()
    sysctls = {"net.core.somaxconn": 777, "net.ipv4.conf.late0.arp_announce": 2, "net.ipv4.ip_local_port_range": "9 1"}
    store({"sysctl": {**sysctls, TTL: 70}, "interfaces": {"eth0": {"mtu": 70000, "txqlen": 5}}})
    with box.inside(), pytest.raises(VpcnetError, match=r"ip_local_port_range.*mtu 70000"):
        host_tuning.apply_stored(Session())
    changed = {"net/core/somaxconn": "777", "net/ipv4/ip_default_ttl": "70"}
    assert box.changes_since(before) == {"txqlen": 5, "sysctl": changed}


def test_a_sysctl_that_appears_with_no_new_link_is_set_once(box):
    """A link has no IPv6 sysctls while its MTU is below 1280."""
    path = "net/ipv6/conf/eth0/hop_limit"
    box.ip("link", "set", "eth0", "mtu", "1000")
    store({"sysctl": {path: 9}})
    watching = watch.Watch(Session())

    def look():
        with box.inside():
            watching.look(0)
        return box.state()["sysctl"].get(path)

    assert look() is None
    box.ip("link", "set", "eth0", "mtu", "1500")
    assert look() == "9"
    box.write(path, "10")
    assert look() == "10"


def test_the_watch_ends_when_nothing_can_be_left_to_set(box):
    store({"sysctl": {TTL: 70}})
    with box.inside():
        assert not watch.Watch(Session()).look(0)
    assert box.state()["sysctl"]["net/ipv4/ip_default_ttl"] == "70"


def warnings(box):
    with box.inside():
        return host_tuning.left_as_they_are(host.parse({}), Session())


@pytest.mark.parametrize(("route", "stays"), [("172.30.0.0/24", True), ("default", False)])
def test_forwarding_stays_on_for_a_link_that_is_not_the_hosts_way_out(box, route, stays):
    box.write("net/ipv4/ip_forward", "0")
    converge(box, {"sysctl": {"net.ipv4.ip_forward": 1, TTL: 70}})
    box.ip("route", "add", route, "dev", "eth0")
    said = "the sysctl net/ipv4/ip_forward stays 1 and does not go back to 0, because the link eth0 may need it"
    assert warnings(box) == [said] * stays
    converge(box, {})
    now = box.state()["sysctl"]
    assert (now["net/ipv4/ip_forward"], now["net/ipv4/ip_default_ttl"]) == (str(int(stays)), "64")
    assert (warnings(box), converge(box, {})) == ([], [])


def test_a_setting_that_somebody_else_has_changed_or_declared_since_stays(box):
    wanted = {"sysctl": {TTL: 70, "net.core.somaxconn": 777}, "interfaces": {"eth0": {"txqlen": 5, "mtu": 1400}}}
    before = box.state()
    converge(box, wanted)
    store(wanted)
    box.ip("link", "set", "eth0", "txqueuelen", "6")
    Path("/etc/sysctl.d").mkdir(exist_ok=True)
    Path("/etc/sysctl.d/zz-theirs.conf").write_text(f"{TTL} = 70\n")
    assert [each.partition(", because ")[2] for each in warnings(box)] == [
        "/etc/sysctl.d/zz-theirs.conf sets it",
        "somebody else has set it",
    ]
    converge(box, {})
    assert box.changes_since(before) == {"txqlen": 6, "sysctl": {"net/ipv4/ip_default_ttl": "70"}}
