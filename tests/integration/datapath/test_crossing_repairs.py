"""No lock orders the agent's repair and a pass, so one may overtake the other at any point."""

import itertools
from dataclasses import replace

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.linux import routing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.linux.monitor import RoutingMonitor
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import KernelError
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel import routes
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node import repair
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Block, Lease, Owner

DNS = Lease("named", Owner("dns"), ("10.0.0.20",), 0.0, "lo")
PASSES = {
    "assigns": lambda pool: pool.with_blocks([Block("10.0.0.21/32", "eni-1")]),
    "returns": lambda pool: replace(pool, leases={}).with_blocks([Block("10.0.0.20/32", "eni-1", "returned")]),
    "moves": lambda pool: pool.with_blocks([Block("10.0.0.10/32", "eni-1")]),
    "releases": lambda pool: replace(pool, leases={}),
}


@pytest.mark.parametrize("change", PASSES)
@pytest.mark.parametrize("before", ["observe", "apply"])
def test_a_repair_does_not_undo_a_pass_that_overtakes_it(host, monkeypatch, change, before):
    host.store.update(lambda pool: replace(pool, leases={DNS.address: DNS}))
    host.repair()
    host.sh("for n in 512 1536; do while ip rule del priority $n; do :; done; done; ip address del 10.0.0.20/32 dev lo")
    real, calls = getattr(routing, before), itertools.count()

    def overtaken(*arguments):
        if next(calls) == 0:
            host.store.update(PASSES[change])
            host.repair()
        return real(*arguments)

    monkeypatch.setattr(routing, before, overtaken)
    assert repair.mend_routing(host.store.read, host.settings, host.store).failed == {}
    assert host.drift() == []


def test_a_block_that_comes_during_a_repair_is_not_ready_before_it_has_its_rules(host, monkeypatch):
    real = repair.mend_firewall

    def assigned_meanwhile(*arguments):
        host.store.update(PASSES["assigns"])
        return real(*arguments)

    monkeypatch.setattr(repair, "mend_firewall", assigned_meanwhile)
    host.repair()
    assert "10.0.0.21" not in host.sh("ip rule")
    assert not host.store.read().blocks["10.0.0.21/32"].configured
    monkeypatch.setattr(repair, "mend_firewall", real)
    host.repair()
    assert host.store.read().blocks["10.0.0.21/32"].configured


def test_a_rule_that_the_kernel_refuses_withholds_its_block_and_no_other(host, monkeypatch):
    real = routes.add

    def refusing(channel, entry, purpose, **options):
        if getattr(entry, "source", "") == "10.0.0.20/32" and entry.priority == 1536:
            raise KernelError(f"cannot {purpose}")
        real(channel, entry, purpose, **options)

    monkeypatch.setattr(routes, "add", refusing)
    assert host.repair() == ["cannot set rule 1536 from 10.0.0.20/32 lookup 2"]
    ready = {cidr: block.configured for cidr, block in host.store.read().blocks.items()}
    assert ready == {"10.0.0.10/32": True, "10.0.0.20/32": False}


def test_a_leased_address_keeps_its_rules_when_ec2_stops_listing_it(host):
    host.store.update(lambda pool: replace(pool, leases={DNS.address: DNS}))
    host.repair()
    host.store.update(lambda pool: pool.with_blocks(replace(each, state="lost") for each in pool.blocks.values()))
    host.repair()
    rules = host.sh("ip rule")
    assert ("from 10.0.0.20 " in rules, "10.0.0.10 " in rules) == (True, False)


def test_a_leased_address_keeps_its_rules_and_routes_until_a_rebuilt_store_has_its_block(host):
    host.store.update(lambda pool: replace(pool, leases={DNS.address: DNS}))
    host.repair()
    host.store.update(lambda pool: replace(pool, enis={"eni-0": pool.primary}, blocks={}))
    host.repair()
    rules = host.sh("ip rule")
    assert ("from 10.0.0.20 lookup 2" in rules, "10.0.0.10 " in rules) == (True, False)
    assert host.sh("ip route show table 2").startswith("default via 10.0.0.1 dev eth1")


def test_a_link_that_appears_before_the_agent_knows_of_its_eni_is_not_missed(host):
    monitor, earlier = RoutingMonitor(), host.store.read()
    third = replace(earlier.enis["eni-1"], id="eni-2", mac="02:00:00:00:00:03", device=2)
    later = replace(earlier, enis={**earlier.enis, third.id: third})
    host.sh(f"ip link add eth2 address {third.mac} type veth peer router2")
    assert [monitor.disturbed(pool) for pool in (earlier, earlier, later, later)] == [False, False, True, False]
