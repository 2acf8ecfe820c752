"""A store that is damaged, out of date, on a full disk or from a newer release."""

import pytest
from integration.nodes import (
    START,
    STATE,
    STOP,
    STORE,
    addresses,
    assigned,
    leases,
    on_both_enis,
    said,
)
from integration.settling import settle
from integration.tiers import first_of
from vpclab.testing import CniCall, wait_until

OVERWRITE = f"dd of={STORE} conv=notrunc bs=$(stat -c%s {STORE}) count=1 iflag=fullblock"
DAMAGE = {
    "emptied": f"truncate --size 0 {STORE}",
    "truncated": f"truncate --size 5000 {STORE}",
    "zeroed": f"{OVERWRITE} </dev/zero",
    "garbage": f"yes garbage | {OVERWRITE}",
    "deleted": f"rm {STORE}",
}


@pytest.fixture(scope="module")
def pair(boot_shared):
    node = boot_shared()
    node.call("ip_lease", {"name": "dns", "interface": "lo"})
    node.call("ip_lease", {"name": "reserved"})
    return on_both_enis(node)


def kept_files(node):
    return set(node.sh(f"find {STATE} -name 'pool.db.damaged-*' ! -name '*-wal' ! -name '*-shm'").split())


def rebuilds(node):
    return sum(text.startswith("new store") for _priority, text in said(node))


def check_recovery(lab, pair, before):
    """A start that comes at once gets an address of its own, and nobody else's changes."""
    node = pair[0].node
    newcomer = node.add()
    assert newcomer.address not in before.values()
    wait_until(lambda: leases(node) == before | addresses([newcomer]))
    assert all(lab.ping(address) for address in (*addresses([*pair, newcomer]).values(), before["dns"]))
    newcomer.stop()
    settle(node, ready=3)
    assert {block["cidr"].removesuffix("/32") for block in node.status()["blocks"]} == assigned(node)


@pytest.mark.parametrize("agent", first_of(["running", "stopped"]))
@pytest.mark.parametrize("damage", first_of(DAMAGE, 2))
def test_empty_or_corrupt_state(lab, pair, damage, agent):
    node = pair[0].node
    leaving = node.add()
    settle(node, ready=3)
    before, kept, built = leases(node), kept_files(node), rebuilds(node)
    del before[leaving.name]
    # With the agent running, the log may hold a sound copy of every page.
    checkpoint = f"python3 -c \"import sqlite3; sqlite3.connect('{STORE}').execute('PRAGMA wal_checkpoint(TRUNCATE)')\""
    if agent == "running":
        settle(node)
    node.sh(STOP if agent == "stopped" else "true")
    node.sh(f"{checkpoint} && {DAMAGE[damage]} && {START}")
    leaving.stop()
    wait_until(lambda: rebuilds(node) > built)
    check_recovery(lab, pair, before)
    assert len(kept_files(node) - kept) == (damage != "deleted")


def test_a_deleted_log_under_the_running_agent_is_damage(lab, pair):
    node = pair[0].node
    settle(node)
    before, built = leases(node), rebuilds(node)
    node.sh(f"rm {STORE}-wal {STORE}-shm")
    wait_until(lambda: rebuilds(node) > built)
    check_recovery(lab, pair, before)


def test_an_old_store_put_back_cuts_nobody_off(lab, pair):
    node = pair[0].node
    earlier = node.add()
    settle(node, ready=3)
    node.sh(f"{STOP}; mkdir /root/old; cp {STORE}* /root/old; {START}")
    earlier.stop()
    later = node.add_many(3)
    settle(node, ready=3)
    before = leases(node)
    node.sh(f"{STOP}; rm {STORE}*; cp /root/old/* {STATE}; {START}")
    check_recovery(lab, later, before)
    node.stop(*later)


def test_a_newer_store_is_refused_untouched_and_del_still_succeeds(lab, pair):
    node = pair[0].node
    leaving = node.add()
    settle(node, ready=3)
    set_version = f"python3 -c \"import sqlite3; sqlite3.connect('{STORE}').execute('PRAGMA user_version = %d')\""
    node.sh(f"{STOP}; {set_version % 99}")
    content, kept = node.read_bytes(STORE), kept_files(node)
    node.sh(START)
    refusals = [
        node.cni("ADD", "refused").json["msg"],
        node.run("vpcnet status").stderr,
        node.call("warm_pool", {"warm_ip_target": 1}, may_fail=True)["msg"],
    ]
    assert all("format version 99" in refusal for refusal in refusals), refusals
    leaving.stop()
    assert lab.ping(pair[1])
    node.sh(STOP)
    assert (node.read_bytes(STORE), kept_files(node)) == (content, kept)
    node.sh(f"{set_version % 3}; {START}")
    wait_until(lambda: leaving.name not in leases(node))


def test_containers_keep_their_addresses_when_the_whole_folder_is_deleted(lab, boot):
    node = boot(use_primary_eni=False)
    containers = node.add_many(3)
    settle(node, ready=3)
    node.sh(f"rm -r {STATE}")
    wait_until(lambda: leases(node) == addresses(containers))
    containers.append(node.add())
    assert leases(node) == addresses(containers)
    assert all(lab.ping(each) for each in containers)


def test_empty_or_corrupt_state_on_a_full_disk(lab, boot):
    node = boot(minimum_ip_target=8)
    node.sh(f"{STOP}; cp -a {STATE} /root/state; mount -t tmpfs -o size=2m tmpfs {STATE}")
    node.sh(f"cp -a /root/state/. {STATE}; {START}")
    staying, leaving = node.add_many(2)
    settle(node, ready=6)
    node.run(f"cat /dev/zero >{STATE}/filler")

    results = node.cni_many([CniCall("ADD", f"late{number}") for number in range(4)])
    started = {f"late{number}": result.address for number, result in enumerate(results) if result.ok}
    refusals = [result.json for result in results if not result.ok]
    assert refusals and all(each["code"] == 5 and "free space" in each["msg"] for each in refusals)
    assert leases(node) == addresses([staying, leaving]) | started
    assert node.status()["counts"]["ready"] == 6 - len(started)
    assert len(node.json("ip -json link show type veth")) == len(node.enis()) + 2 + len(started)
    leaving.stop()
    node.sh("nft flush ruleset")
    wait_until(lambda: node.succeeds("nft list table ip vpcnet"))
    assert lab.ping(staying)

    node.sh(f"rm {STATE}/filler")
    started |= addresses([staying, node.add()])
    wait_until(lambda: leases(node) == started)
    assert not kept_files(node)
