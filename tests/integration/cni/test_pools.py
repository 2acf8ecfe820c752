"""How a CNI call and ip_lease choose a pool, and what the other verbs, the proof and the probe know of pools."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from integration.nodes import audit, configure
from integration.pool_networks import offer_pools, pool_by_ec2
from integration.settling import settle
from vpclab.testing import wait_until

SOMAXCONN = "net.core.somaxconn"
ALLOWLIST = "/etc/cni/tuning/allowlist.conf"
STAND_IN = "/etc/cni/net.d/zzz-vpcnet-no-default.conf"


def of_pod(namespace, name="web", **more):
    pairs = {"IgnoreUnknown": 1, "K8S_POD_NAMESPACE": namespace, "K8S_POD_NAME": name, **more}
    return {"CNI_ARGS": ";".join(f"{key}={value}" for key, value in pairs.items())}


def refusal(node, **options):
    before = node.status()["leases"]
    result = node.cni("ADD", "refused", **options)
    assert not result.ok and node.status()["leases"] == before
    return result.json["msg"]


def status_of(node, pool):
    config = {"cniVersion": "1.1.0", "name": pool or "vpcnet", "type": "vpcnet", "pool": pool}
    return node.cni("STATUS", config=config)


@pytest.fixture(scope="module")
def pools(lab):
    tuning = {"mtu": 1400, "sysctl": {SOMAXCONN: 777}}
    payments = {"security_groups": [lab.create_group("payments")], "namespaces": ["pay"], "tuning": tuning}
    return {"payments": payments, "back": {}}


@pytest.fixture(scope="module")
def node(boot_shared, pools):
    return boot_shared(pools=pools)


def test_neither_the_proof_nor_the_gate_nor_an_audit_makes_an_unused_pool_take_an_eni(node, pools):
    assert node.call("_probe", {"is_gate": True})["msg"].count("was not probed") == 2
    assert [each for each in audit(node, pools=pools, ec2=False) if each["severity"] != "info"] == []
    assert [status_of(node, pool).ok for pool in (None, "payments", "back", "gone")] == [True, True, True, False]
    settle(node)
    assert len(node.enis()) == 1


def test_the_network_or_the_namespace_chooses_and_nothing_else_does(node):
    by_network, plain = node.add(network="payments"), node.add(env=of_pod("shop"))
    by_namespace = node.add(env=of_pod("pay", "till"))
    later = node.add(env=of_pod("default", "later"))
    started = (by_network, by_namespace, plain, later)
    assert [pool_by_ec2(node, each.address) for each in started] == ["payments", "payments", "default", "default"]
    tuned = [each.sh(f"cat /proc/sys/{SOMAXCONN.replace('.', '/')}") == "777" for each in started]
    assert tuned == [" mtu 1400 " in each.sh("ip link show eth0") for each in started] == [True, True, False, False]
    assert node.cni("CHECK", by_namespace.name, env=by_namespace.call.env).ok

    assert "is not for the namespace 'shop'" in refusal(node, network="payments", env=of_pod("shop"))
    assert "cannot have the pool back" in refusal(node, network="back", env=of_pod("pay"))
    assert "no pool 'gone'" in refusal(
        node, config={"cniVersion": "1.0.0", "name": "x", "type": "vpcnet", "pool": "gone"}
    )
    assert "switched off" in refusal(node, config=node.read(STAND_IN))
    by_network.stop()
    assert "belongs to the pool payments" in refusal(node, env=of_pod("shop", IP=by_network.address))
    assert node.add(network="payments").address == by_network.address, "the refused choice keeps it from its pool"


@pytest.mark.extended
def test_a_changed_tuning_is_found_on_a_container_that_its_namespace_sent_to_the_pool(node, pools):
    sent, own = node.add(env=of_pod("pay")), node.add(network="payments")

    def drifted():
        return sum(each["rule"] == "container_drift" for each in audit(node, pools=pools, ec2=False))

    assert drifted() == 0
    for each in (sent, own):
        each.sh(f"echo 778 >/proc/sys/{SOMAXCONN.replace('.', '/')}")
    assert "somaxconn is 778" in node.cni("CHECK", sent.name).json["msg"]
    found = str(audit(node, pools=pools, ec2=False))
    assert sent.address in found and own.address in found


@pytest.mark.extended
def test_a_chained_portmap_publishes_the_default_pools_ports_and_no_named_pools(node):
    chained = [{"type": "portmap", "capabilities": {"portMappings": True}}]
    given = {"name": "mapped", "filename": "60-mapped.conflist", "chained_plugins": chained}
    assert node.call("cni_config", given)["config"]["plugins"][0]["capabilities"]["portMappings"]
    port = {"runtimeConfig": {"portMappings": [{"hostPort": 8080, "containerPort": 80, "protocol": "tcp"}]}}
    assert "would bypass" in refusal(node, network="mapped", env=of_pod("pay"), extra=port)
    plain = node.add(network="mapped", env=of_pod("shop"), extra=port)
    assert "vpcnet_ports" not in node.sh("nft list tables") and "8080" in node.sh("iptables-save")
    plain.stop()
    node.call("cni_config", given | {"state": "absent"})


@pytest.mark.extended
def test_a_named_lease_has_the_pool_that_it_names(node):
    wanted = {"name": "vm", "pool": "payments"}
    granted = node.call("ip_lease", wanted)
    assert granted["pool"] == pool_by_ec2(node, granted["address"]) == "payments"
    assert not node.call("ip_lease", wanted)["changed"]
    assert "of the pool payments" in node.call("ip_lease", {"name": "vm"}, may_fail=True)["msg"]
    for module, given in (("ip_lease", {"name": "other"}), ("cni_config", {"name": "x", "filename": "60-x.conflist"})):
        assert "no pool 'gone'" in node.call(module, {**given, "pool": "gone"}, may_fail=True)["msg"]
    node.call("ip_lease", {"name": "vm", "state": "absent"})


@pytest.mark.extended
def test_verify_probes_each_pool_and_takes_a_groups_silence_for_no_fault(lab, node):
    message = node.call("_probe", {"targets": [lab.outside_address]})["msg"]
    _default, back, payments = message.split("In the pool ")
    assert back.startswith("back") and payments.startswith("payments")
    assert "with the node, the VPC's router" in payments
    assert f"no answer from {lab.outside_address}" in payments


def test_a_pool_that_waits_for_ec2_holds_up_no_other_and_a_restart_stays_in_its_new_pool(boot, pools):
    node = boot(pools=pools, cooldown=300)
    first = node.add(env=of_pod("shop"))
    first.stop()
    node.fault("hang", action="CreateNetworkInterface")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(node.add_many, 8, network="back")
        wait_until(lambda: node.calls().get("CreateNetworkInterface"))
        assert pool_by_ec2(node, node.add().address) == "default"
        assert status_of(node, None).ok and not waiting.done()
        node.lab.clear_faults()
        assert {pool_by_ec2(node, each.address) for each in waiting.result()} == {"back"}
    moved = {**pools, "back": {"namespaces": ["shop"]}}
    configure(node, pools=moved, cooldown=300)
    offer_pools(node, moved)
    assert pool_by_ec2(node, node.add(env=of_pod("shop")).address) == "back"


@pytest.mark.extended
def test_the_proof_fails_for_a_pool_that_cannot_start_and_only_warns_of_one_that_is_crowded_out(lab, boot):
    full = lab.create_subnet("10.0.200.0/28")
    lab.ec2.create_network_interface(SubnetId=full, SecondaryPrivateIpAddressCount=10)
    pools = {name: {} for name in ("back", "front", "third")}
    node = boot(pools=pools)
    running = [node.add(network=name) for name in ("back", "front")]

    def proof(declared):
        return node.module("_start_proof", vars={"vpcnet_pools": declared}, may_fail=True)

    crowded = proof(pools)
    assert crowded["outcome"] == "ready" and "The pool third works, but it is full" in str(crowded["warnings"])
    node.stop(*running)
    assert status_of(node, "third").ok, "an idle ENI gives way"

    offer_pools(node, pools | {"unstored": {}})
    assert "no pool 'unstored'" in proof(pools | {"unstored": {}})["msg"]
    pools = {"cramped": {"subnets": [full]}}
    configure(node, pools=pools)
    offer_pools(node, pools)
    settle(node)
    assert "in the pool cramped, since no address is ready (subnet_exhausted)" in proof(pools)["msg"]
    assert [status_of(node, pool).ok for pool in (None, "cramped")] == [True, False]
    assert "subnet_exhausted" in refusal(node, network="cramped")


@pytest.mark.extended
def test_a_play_that_gives_a_pool_another_sysctl_and_allows_it_fails_no_start(lab, boot):
    node = boot()

    def site(key, **options):
        pools = {"payments": {"warm_ip_target": 3, "tuning": {"sysctl": {key: 7}}}}
        variables = {"vpcnet_pools": pools, "vpcnet_tuning_allowlist": [key], "vpcnet_cooldown": 0}
        return lab.play("vpcnet.cni.site", vars=variables, limit=node.name, **options)

    site("net.ipv4.tcp_syn_retries")
    before = node.read(ALLOWLIST)
    site(SOMAXCONN, check=True)
    assert node.read(ALLOWLIST) == before
    with ThreadPoolExecutor() as threads:
        play = threads.submit(site, SOMAXCONN)
        while not play.done():
            node.add(network="payments").stop()
        play.result()
    assert node.add(network="payments").sh(["sysctl", "-n", SOMAXCONN]) == "7"
    assert "tcp_syn_retries" not in node.read(ALLOWLIST)
    replaced, narrowed = map(int, node.sh(f"stat -c %Y /etc/cni/net.d/*payments* {ALLOWLIST}").split())
    assert narrowed - replaced >= 5, "a start that had just read the former conflist would have been refused"
