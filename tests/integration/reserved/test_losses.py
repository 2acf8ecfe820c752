"""Another node takes a reserved address. Every caller ends up at the new container, whatever became of the old node."""

import pytest
from integration.nodes import running, shut_down
from integration.reserved_addresses import asking_for, elastic_ip, reserved
from integration.settling import settle
from vpclab.testing import wait_until

# It answers each datagram with its name.
_SERVER = """
import socket, sys
server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
server.bind(("", 5000))
print("listening", flush=True)
while True:
    server.sendto(sys.argv[1].encode(), server.recvfrom(99)[1])
"""
# One flow that never pauses, so that the kernel never forgets it. It ends once the new container has answered.
_CLIENT = """
import socket, sys, time
client = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
client.settimeout(0.1)
last, end = None, time.monotonic() + 120
while last != b"new" and time.monotonic() < end:
    try:
        client.sendto(b"?", (sys.argv[1], 5000))
        answer = client.recv(99)
    except OSError:
        answer = last
    if answer != last:
        print(answer.decode(), flush=True)
    last = answer
    time.sleep(0.05)
"""


def serving(container, name):
    return running(container, ["python3", "-IS", "-c", _SERVER, name])


def calling(place, address):
    return running(place, ["python3", "-IS", "-c", _CLIENT, address])


def two_nodes(lab, boot, pool="default", **settings):
    address, public = reserved(lab), elastic_ip(lab)
    entry = {"address": address, "elastic_ip": public.allocation_id, "allow_reassignment": True, "pool": pool}
    nodes = [boot(reserved_addresses=[entry], **settings) for _ in range(2)]
    for node in nodes:
        node.add_policies("elastic-ip")
    return address, public, *nodes


@pytest.mark.parametrize(
    ("is_cut_off", "pool", "settings"),
    [
        (False, "default", {"use_primary_eni": False}),
        pytest.param(True, "default", {"ip_families": ["ipv4", "ipv6"]}, marks=pytest.mark.extended),
        pytest.param(False, "db", {"pools": {"db": {"warm_ip_target": 1}}}, marks=pytest.mark.extended),
    ],
)
def test_the_loser_stops_routing_it_and_its_callers_follow(lab, boot, is_cut_off, pool, settings):
    address, public, first, second = two_nodes(lab, boot, pool, **settings)
    network = "vpcnet" if pool == "default" else pool
    neighbour, old = first.add(network=network), first.add(network=network, env=asking_for(address))
    assert old.fetch(lab.outside) == public.address
    with (
        serving(old, "old"),
        calling(neighbour, address) as of_neighbour,
        calling(first, address) as of_node,
        calling(second, address) as of_other_node,
        calling(lab.outside, public.address) as of_outside,
    ):
        if is_cut_off:
            first.cut_off()
        new = second.add(network=network, env=asking_for(address))
        with serving(new, "new"):
            for caller in (of_neighbour, of_node, of_other_node, of_outside):
                assert caller.stdout.read().split() == ["new"]
    assert new.fetch(lab.outside) == public.address
    assert not old.fetch(lab.outside, wait=1) and not old.ping(neighbour, wait=1)
    assert any(address in problem for problem in first.status()["problems"])

    first.reconnect()
    first.sh("systemctl restart vpcnet-agent")
    settle(first)
    assert not old.ping(neighbour, wait=1)
    assert "stop it first" in first.run(["vpcnet", "reclaim", address]).stderr
    old.stop()
    settle(first)
    assert lab.place_of(public).instance_id == second.instance_id and neighbour.ping(new)


@pytest.mark.extended
def test_a_killed_node_comes_back_and_takes_it_only_when_told_to(lab, boot):
    address, public, first, second = two_nodes(lab, boot)
    first.add(env=asking_for(address))
    first.power_off()
    new = second.add(env=asking_for(address))
    assert new.fetch(lab.outside) == public.address

    first.power_on()
    first.sh("vpcnet wait-ready")
    caller = first.add()
    wait_until(lambda: caller.ping(new, wait=1))
    refused = first.cni("ADD", "again", env=asking_for(address))
    assert not refused.ok and second.instance_id in refused.json["msg"]

    first.sh(["vpcnet", "reclaim", address])
    assert first.add(env=asking_for(address)).fetch(lab.outside) == public.address
    wait_until(lambda: not new.ping(second, wait=1))


@pytest.mark.extended
def test_callers_follow_although_the_old_node_cannot_give_it_back(lab, boot):
    address, _public, first, second = two_nodes(lab, boot)
    neighbour, old = first.add(), first.add(env=asking_for(address))
    first.cut_off()
    old.stop()
    new = second.add(env=asking_for(address))
    wait_until(lambda: neighbour.ping(new, wait=1))


@pytest.mark.extended
@pytest.mark.parametrize("command", ["poweroff", "reboot"])
def test_an_orderly_shutdown_gives_it_back(lab, boot, command):
    address = reserved(lab)
    node = boot(reserved_addresses=[{"address": address}])
    node.add(env=asking_for(address))  # no runtime tells the agent of its end
    shut_down(node, command)
    assert lab.place_of(address) is None


@pytest.mark.extended
def test_a_named_lease_loses_it_too_and_no_play_takes_it_back(lab, boot):
    address, public, first, second = two_nodes(lab, boot)
    lease = {"name": "vip", "address": address, "interface": "lo"}
    assert first.call("ip_lease", lease)["address"] == address
    assert lab.outside.ping(public)
    new = second.add(env=asking_for(address))
    wait_until(lambda: address not in first.sh("ip -brief address show lo"))
    assert "has been taken" in first.call("ip_lease", lease, may_fail=True)["msg"]
    with new.serving_peer():
        wait_until(lambda: first.fetch(new, wait=1) == first.address)
    assert lab.place_of(address).instance_id == second.instance_id
