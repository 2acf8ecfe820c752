"""The modules and roles through Ansible, on a node with no pool and no agent."""

import json

import pytest
import yaml

from ansible_collections.vpcnet.cni.plugins.modules import cni_config, tuning, tuning_allowlist

pytestmark = pytest.mark.extended

ALLOWLIST = "/etc/cni/tuning/allowlist.conf"
CONFLIST = "/etc/cni/net.d/10-vpcnet.conflist"
OFF_EC2 = {"AWS_EC2_METADATA_DISABLED": "true"}


def roles(*names, **play):
    return [{"hosts": "vpcnet", "gather_facts": False, "roles": [f"vpcnet.cni.{name}" for name in names], **play}]


def removal(name):
    return {"ansible.builtin.include_role": {"name": f"vpcnet.cni.{name}", "tasks_from": "remove"}}


def attempt(name, module, **arguments):
    return {"name": name, f"vpcnet.cni.{module}": arguments, "ignore_errors": True}


@pytest.fixture(scope="module")
def with_runtime(lab):
    node = lab.launch()
    node.play(roles("runtime"))
    return node


@pytest.fixture
def host(launch, with_runtime):
    return launch(clone=with_runtime)


def test_check_mode_on_a_bare_node_shows_the_files_and_says_what_it_could_not_check(node):
    variables = {
        "vpcnet_container_tuning": {"sysctl": {"net.core.somaxconn": 777}},
        "vpcnet_tuning_allowlist": ["net.core.somaxconn"],
        "vpcnet_host_tuning": {"sysctl": {"net.ipv4.ip_default_ttl": 70}},
    }
    play = node.play(roles("tuning", "cni"), vars=variables, check=True, diff=True)
    for shown in ('"net.core.somaxconn": "777"', r"+^net\.core\.somaxconn$", "+sysctl net/ipv4/ip_default_ttl: 70"):
        assert shown in play.output
    assert (
        "patterns were not checked, since the role vpcnet.cni.runtime has not installed google-re2 yet" in play.output
    )
    assert not any(map(node.exists, (ALLOWLIST, CONFLIST, "/etc/vpcnet", "/run/vpcnet", "/opt/vpcnet")))
    assert node.read("/proc/sys/net/ipv4/ip_default_ttl") == "64\n"


def test_every_example_runs_and_changes_something(host):
    tasks = [task for module in (tuning, cni_config, tuning_allowlist) for task in yaml.safe_load(module.EXAMPLES)]
    cleanup = [{"vpcnet.cni.cni_config": {"state": "absent"}}, {"vpcnet.cni.tuning": {"state": "absent"}}]
    play = host.play(tasks + cleanup)
    assert [task.status for task in play.tasks] == ["changed"] * len(tasks + cleanup)
    assert play.result("Tune a link")["changes"][0] == "set mtu of lo from '65536' to '1400'"
    assert host.sh("ip netns exec blue cat /sys/class/net/lo/mtu") == "65536"


def test_values_as_typed_in_a_playbook_settle_in_one_run_or_name_their_fault(host, tmp_path):
    host.sh("ip link add lan0.42 type veth peer lan1")
    task = """
    - name: {name}
      vpcnet.cni.tuning:
        interface: lan0.42
        mac: {mac}
        mtu: "1400"
        promisc: yes
        sysctl: {{net.ipv4.conf.IFNAME.arp_notify: {one}, net.ipv4.tcp_rmem: "4096{gap}70000{gap}900000"}}
      ignore_errors: true"""
    (tmp_path / "play.yml").write_text(
        "- hosts: vpcnet\n  gather_facts: false\n  tasks:"
        + task.format(name="first", mac="02:AA:BB:CC:DD:EE", one="true", gap=" ")
        + task.format(name="second", mac="02:aa:bb:cc:dd:ee", one="1", gap="\t")
        + task.format(name="digits", mac="12:34:56:12:34:56", one='"1"', gap=" ")
    )
    play = host.play(tmp_path / "play.yml")
    assert [task.status for task in play.tasks] == ["changed", "ok", "ignored"]
    assert "as a number, so quote it" in play.result("digits")["msg"]
    assert host.read("/proc/sys/net/ipv4/conf/lan0.42/arp_notify") == "1\n"


def test_users_files_are_read_from_the_controller_or_the_node(host, tmp_path):
    patterns = "\ufeff# 1) core\r\n\r\n^net\\.core\\.[a-z]{1,20}$\r\nttl # too wide\r\n".encode()
    (tmp_path / "allow").write_bytes(patterns)
    host.put("/root/allow", patterns)
    plugins = [{"type": "bridge"}, {"type": "tuning", "sysctl": {"net.core.somaxconn": 777}}]
    network = json.dumps({"cniVersion": "1.0.0", "name": "n", "note": "{{ 1 }}", "plugins": plugins})
    (tmp_path / "good").write_bytes(network.encode("utf-16"))
    play = host.play(
        [
            attempt("local", "tuning_allowlist", src=tmp_path / "allow"),
            attempt("remote", "tuning_allowlist", src="/root/allow", remote_src=True),
            attempt("missing", "tuning_allowlist", src=tmp_path / "none"),
            attempt("conflist", "cni_config", src=tmp_path / "good", conf_dir="/root/net.d", bin_dir="/usr/lib/cni"),
            attempt("denied", "cni_config", tuning={"sysctl": {"net.ipv4.ip_forward": 1}}),
            attempt("eni", "tuning", interface=host.sh("ip -o route show default").split()[4], mac="02:00:00:00:00:09"),
        ]
    )
    assert [task.status for task in play.tasks] == ["changed", "ok", "ignored", "changed", "ignored", "ignored"]
    assert host.sh(f"cat {ALLOWLIST}; rm {ALLOWLIST}") == "^net\\.core\\.[a-z]{1,20}$\nttl"
    assert json.loads(host.read("/root/net.d/10-n.conflist"))["note"] == "{{ 1 }}"
    assert "'ttl' is not anchored" in play.output
    assert "/usr/lib/cni/tuning is older than 1.2.0" in play.output
    assert f"'net.ipv4.ip_forward' is not allowed by {ALLOWLIST}" in play.result("denied")["msg"]
    assert "which is an ENI" in play.result("eni")["msg"]
    assert not host.exists(CONFLIST)


def test_the_installed_plugin_tunes_a_podman_container_on_a_bridge(host):
    bridge = {"type": "bridge", "bridge": "b0", "ipam": {"type": "host-local", "subnet": "192.168.77.0/24"}}
    chained = {"type": "vpcnet-tuning", "mtu": 1400, "sysctl": {"net.core.somaxconn": "777"}}
    host.put("/etc/cni/net.d/50-b.conflist", {"cniVersion": "1.0.0", "name": "b", "plugins": [bridge, chained]})
    container = host.podman_run(network="b")
    files = ["/proc/sys/net/core/somaxconn", "/sys/class/net/eth0/mtu"]
    assert host.sh(["podman", "exec", container.name, "cat", *files]).split() == ["777", "1400"]
    container.stop()
    assert host.sh("rm /etc/cni/net.d/50-b.conflist; ls /run/cni/tuning") == ""


def test_the_hosts_tuning_outlives_a_reboot_and_is_undone_on_removal(host):
    def found():
        return host.sh("cat /proc/sys/net/ipv4/ip_default_ttl /sys/class/net/lo/tx_queue_len").split()

    wanted = {"sysctl": {"net.ipv4.ip_default_ttl": 70}, "interfaces": {"lo": {"txqlen": 77}}}
    tune = roles("tuning", vars={"vpcnet_host_tuning": wanted}, environment=OFF_EC2)
    play = host.play(tune + tune)
    assert [task.status for task in play.tasks if task.name.startswith("vpcnet.cni.tuning : S")] == [
        "changed",
        "changed",
        "ok",
        "ok",
    ]
    assert found() == ["70", "77"]

    host.reboot()
    host.lab.wait_until(lambda: found() == ["70", "77"], what="the tuning to come back")

    host.play([removal("tuning"), removal("cni")])
    assert found() == ["64", "1000"]
    assert host.sh("find /etc /run/vpcnet -name '*vpcnet-tune*' -o -name tuning.json -o -name host.json") == ""


def test_a_setting_that_is_missing_at_boot_blocks_no_other_and_is_set_whenever_it_appears(node):
    late = "net.ipv4.conf.late0.arp_announce"
    sysctls = {"net.core.somaxconn": 777, late: 2, "net.ipv4.ip_default_ttl": 70}

    def found():
        return node.run(f"sysctl -n {' '.join(sysctls)}; cat /sys/class/net/late0/tx_queue_len").stdout.split()

    node.sh("ip link add late0 type veth peer late1")
    wanted = {"sysctl": sysctls, "interfaces": {"late0": {"txqlen": 77}}}
    node.play(roles("tuning", vars={"vpcnet_host_tuning": wanted}))
    node.reboot()
    node.lab.wait_until(lambda: found() == ["777", "70"], what="the settings that exist")
    node.lab.wait_until(lambda: "late0/arp_announce is not set" in node.journal("vpcnet-tune"))
    for _each in range(2):
        node.sh("ip link delete late0; ip link add late0 type veth peer late1")
        node.lab.wait_until(lambda: found() == ["777", "2", "70", "77"], what="the new link's settings")

    node.play([removal("tuning")])
    assert node.sh("sysctl -n net.ipv4.ip_default_ttl; systemctl list-units --all --no-legend 'vpcnet*'") == "64"
