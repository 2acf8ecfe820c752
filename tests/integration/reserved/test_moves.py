"""A reserved address goes from one real node to another, with its Elastic IP."""

import json

from integration.nodes import START, STATE, STOP
from integration.reserved_addresses import as_pod, asking_for, elastic_ip, reserved
from integration.settling import settle
from vpclab.testing import wait_until


def test_it_follows_its_container_with_its_elastic_ip_and_has_one_holder(lab, boot):
    address, public = reserved(lab), elastic_ip(lab)
    entry = {"address": address, "elastic_ip": public.allocation_id}
    first, second = boot(reserved_addresses=[entry]), boot(reserved_addresses=[entry], mode="prefix")
    callers = []
    for node in (first, second):
        node.add_policies("elastic-ip")
        callers.append(node.add())

    for node, other in ((first, second), (second, first), (first, second)):
        server = node.add(env=asking_for(address))
        assert server.address == address
        assert server.fetch(lab.outside) == public.address
        assert lab.outside.ping(public)
        wait_until(lambda: all(caller.ping(address) for caller in callers), 10)
        if node is second:
            refused = other.cni("ADD", "rival", env=asking_for(address))
            assert not refused.ok and node.instance_id in refused.json["msg"]
            assert lab.place_of(public).instance_id == node.instance_id
        server.stop()

    wait_until(lambda: lab.place_of(address) is None)
    settle(first)
    assert lab.place_of(public) is None
    assert callers[0].fetch(lab.outside) == first.address


def test_its_owners_keep_it_without_a_problem_when_the_store_forgets_their_names(lab, boot):
    of_pod, of_lease = reserved(lab), reserved(lab)
    node = boot(reserved_addresses=[{"address": of_pod, "owner": "shop/db-0"}, {"address": of_lease, "owner": "dns"}])
    node.add(env=as_pod("shop/db-0", "uid"))
    node.call("ip_lease", {"name": "dns", "interface": "lo"})
    node.sh(f"{STOP}; cd {STATE}; rm pool.db* rescue.json")
    node.sh(f"{START}; vpcnet wait-ready")
    settle(node)
    status = json.loads(node.sh("vpcnet status --json"))
    assert [each["state"] for each in status["reserved"]] == ["here", "here"]
    assert status["problems"] == []
    assert lab.ping(of_pod) and lab.ping(of_lease)
