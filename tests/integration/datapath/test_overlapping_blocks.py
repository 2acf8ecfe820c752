"""The pool remembers a block for a while after it has gone, and EC2 may give its addresses out again meanwhile."""

from dataclasses import replace

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Block, Lease, Owner

PREFIX, SINGLE, ADDRESS = "10.0.0.48/28", "10.0.0.50/32", "10.0.0.50"
LEASES = {ADDRESS: Lease("named", Owner("dns"), (ADDRESS,), 0.0, "lo")}


def hold(host, *blocks):
    host.store.update(lambda pool: replace(pool, leases=LEASES).with_blocks(blocks))
    assert host.repair() == []


def way_out(host):
    return host.sh(f"ip route get 192.0.2.1 from {ADDRESS}").split(" dev ")[1].split()[0]


@pytest.mark.parametrize("state", ["returned", "lost", "missing", "sighted"])
@pytest.mark.parametrize(("old", "new"), [(PREFIX, SINGLE), (SINGLE, PREFIX)])
def test_a_lease_leaves_by_the_eni_that_has_its_address_now(host, old, new, state):
    hold(host, Block(old, "eni-1"))
    assert way_out(host) == "eth1"
    hold(host, Block(old, "eni-1", state), Block(new, "eni-0"))
    assert way_out(host) == "eth0"
    assert host.store.read().blocks[new].configured


def test_nor_does_it_pin_the_eni_that_had_the_address_before(host):
    hold(host, Block(PREFIX, "eni-1", "returned"), Block(SINGLE, "eni-0"))
    assert [host.store.read().has_leases_on(eni) for eni in ("eni-0", "eni-1")] == [True, False]


def test_a_lost_prefix_keeps_its_lease_and_leaves_its_other_addresses_to_the_vpc(host):
    hold(host, Block(PREFIX, "eni-1"))
    hold(host, Block(PREFIX, "eni-1", "lost"))
    assert way_out(host) == "eth1"
    assert " dev eth0 " in host.sh("ip route get 10.0.0.51")
    hold(host, Block(PREFIX, "eni-1"))
    assert f"from {PREFIX} lookup 2" in host.sh("ip rule")
    assert host.store.read().blocks[PREFIX].configured
