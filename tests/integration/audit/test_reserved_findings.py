"""Reserved addresses in the audit, the doctor and `who`: on a healthy fleet, and then with every fault at once."""

import json

import pytest
from integration.audit.test_doctor import doctor
from integration.audit.test_other_findings import INVENTORY, provokes
from integration.nodes import _USUAL, configure
from integration.reserved_addresses import as_pod, asking_for, elastic_ip, reserved
from integration.settling import settle
from vpclab.testing import wait_until

pytestmark = pytest.mark.extended

OF_NODES = (
    *("reserved_address_lost", "reserved_address_duplicate", "reserved_address_misused", "owner_without_address"),
    *("elastic_ip_missing", "reserved_address_stuck", "reserved_address_in_prefix"),
)
OF_THE_FLEET = (
    *("reserved_address_unprotected", "reserved_address_blocked", "reserved_address_unusable"),
    *("reserved_entries_differ", "elastic_ip_elsewhere"),
)


def said(node, *words):
    return " ".join(node.run(["vpcnet", *words]).stdout.split())


def state_of(node, address):
    return next(each for each in node.status()["reserved"] if each["address"] == address)


def associate(lab, public, address):
    place = {"NetworkInterfaceId": lab.place_of(address).eni_id, "PrivateIpAddress": address}
    lab.ec2.associate_address(AllocationId=public.allocation_id, **place)


@provokes(*OF_NODES, *OF_THE_FLEET, "agent_down", "cooldown_short")
def test_a_healthy_fleet_has_no_finding_and_each_fault_has_one(lab, boot, audit, tmp_path):
    db, twin, proxy, kept, squatted, untagged, held = (reserved(lab) for _ in range(7))
    public, astray, by_hand, forbidden = elastic_ip(lab), elastic_ip(lab), elastic_ip(lab), lab.allocate_elastic_ip()
    entries = [
        {"address": db, "owner": "shop/db", "allow_reassignment": True},
        {"address": twin, "allow_reassignment": True},
        {"address": proxy, "elastic_ip": public.allocation_id},
        {"address": kept},
    ]
    old, new = boot(reserved_addresses=entries), boot(reserved_addresses=entries, mode="prefix")
    declared = {old: {"reserved_addresses": entries}, new: {"reserved_addresses": entries, "mode": "prefix"}}

    def findings():
        listed = json.loads(lab.sh(["cat", INVENTORY]))["vpcnet"]["hosts"]
        hosts = {
            node.name: listed[node.name] | {f"vpcnet_{key}": value for key, value in (_USUAL | own).items()}
            for node, own in declared.items()
        }
        (tmp_path / "hosts.yml").write_text(json.dumps({"vpcnet": {"hosts": hosts}}))
        return audit(args=[f"-i{tmp_path}/hosts.yml"]).report["findings"]

    old.add(env=asking_for(twin))
    old.add(env=as_pod("shop/db", "first"))
    new.add_policies("elastic-ip")
    new.add(env=asking_for(proxy))
    assert {each["rule"] for each in findings()} == {"cooldown_short"}
    assert f"under its Elastic IP {public.allocation_id}" in doctor(new, proxy)["paths"][0]["steps"][-1]["message"]
    assert "except from those that have an Elastic IP" in said(new, "who", new.address)
    assert "It is reserved for shop/db. It is not on this node now." in said(new, "who", db)

    new.add(env=as_pod("shop/db", "second"))
    wait_until(lambda: state_of(old, db)["taken_by"], what="the loss")
    assert f"taken from this node by the instance {new.instance_id}" in said(old, "who", db)
    for found in (doctor(old), doctor(old, "shop/db")):
        (finding,) = [each for each in found["findings"] if each["severity"] != "info"]
        assert (finding["rule"], finding["remedy"]) == ("reserved_address_lost", "Stop it.")
        assert new.instance_id in finding["message"]

    web = new.add(env=as_pod("shop/web", "web"))
    covered = web.address.rpartition(".")[0] + f".{int(web.address.rpartition('.')[2]) | 15}"
    old.add(env=asking_for(squatted))
    new.add(env=asking_for(untagged))
    visitor = new.add(env=asking_for(kept))
    associate(lab, by_hand, kept)
    new.call("warm_pool", _USUAL | declared[new])  # it reads EC2, and so learns of that
    lab.ec2.create_network_interface(SubnetId=lab.subnet_id, PrivateIpAddress=held)
    associate(lab, astray, held)
    entries += [
        {"address": squatted, "owner": "shop/web"},
        {"address": untagged, "elastic_ip": forbidden.allocation_id},
        {"address": held},
        {"address": covered, "elastic_ip": astray.allocation_id},
        {"address": "10.0.250.9"},
    ]
    declared[old]["reserved_addresses"] = [*entries[:-1], {**entries[-1], "owner": "another"}]
    for node, own in declared.items():
        configure(node, **own)
    visitor.stop()
    settle(old)
    old.sh("systemctl stop vpcnet-agent.service vpcnet-agent.socket")
    new.add(env=asking_for(twin))
    wait_until(lambda: doctor(old, twin)["paths"][0]["breaks_at"] == "ec2", 120, what="reads to count")

    found = findings()
    assert sorted((each["rule"], each["subject"]) for each in found if each["rule"] in OF_NODES + OF_THE_FLEET) == [
        ("elastic_ip_elsewhere", astray.allocation_id),
        ("elastic_ip_missing", untagged),
        ("owner_without_address", squatted),
        ("reserved_address_blocked", held),
        ("reserved_address_duplicate", twin),
        ("reserved_address_in_prefix", covered),
        ("reserved_address_lost", db),
        ("reserved_address_misused", squatted),
        ("reserved_address_stuck", kept),
        ("reserved_address_unprotected", lab.subnet_id),
        ("reserved_address_unusable", "10.0.250.9"),
        ("reserved_entries_differ", "10.0.250.9"),
    ]
    return found
