"""What the vpcnet command tells a person: who has an address, the status, and a drain's progress."""

import csv
import json
import time

import pytest
from integration.nodes import said
from integration.settling import settle

pytestmark = pytest.mark.extended

ID = "0123456789abcdef" * 4
POD = {"CNI_ARGS": "IgnoreUnknown=1;K8S_POD_NAMESPACE=shop;K8S_POD_NAME=cart-7d9f8"}
JOB = {"CNI_ARGS": "IgnoreUnknown=true;NOMAD_NAMESPACE=default;NOMAD_JOB_ID=billing;NOMAD_GROUP_NAME=api"}


def who(node, address, *words):
    return json.loads(node.run(["vpcnet", "who", address, "--json", *words]).stdout)


def names(found):
    return [holder["name"] for holder in found["holders"]]


def next_second():
    """A moment that shares its second with nothing before or after it."""
    time.sleep(1.1)
    moment = int(time.time())
    time.sleep(1.1)
    return str(moment)


def test_who_knows_each_holder_of_an_address_through_reuse_and_a_reboot(boot):
    node = boot(warm_ip_target=1, max_addresses=1)
    before = next_second()
    pod = node.add(ID, env=POD)
    during_pod = next_second()
    assert "is leased to shop/cart-7d9f8" in node.sh(["vpcnet", "who", pod.address])
    pod.stop()
    between = next_second()
    job = node.add("job", env=JOB)
    during_job = next_second()
    assert job.address == pod.address
    assert [text for _priority, text in said(node) if ID in text and "(shop/cart-7d9f8)" not in text] == []
    assert sum("(shop/cart-7d9f8)" in text for _priority, text in said(node)) == 2

    node.reboot()
    node.sh("vpcnet wait-ready")
    iso = time.strftime("%Y-%m-%d %H:%M:%S +02:00", time.gmtime(int(during_pod) + 7200))
    assert (
        names(who(node, pod.address, "--at", during_pod))
        == names(who(node, pod.address, "--at", iso))
        == ["shop/cart-7d9f8"]
    )
    assert who(node, pod.address, "--at", during_pod)["holders"][0]["container_id"] == ID
    (holder,) = who(node, pod.address, "--at", during_job)["holders"]
    assert (holder["name"], holder["ended_by_boot"]) == ("default/billing/api", True)
    gap = who(node, pod.address, "--at", between)
    assert (names(gap), gap["previous"]["name"], gap["next"]["name"]) == ([], "shop/cart-7d9f8", "default/billing/api")
    assert "reach back only to" in " ".join(node.run(["vpcnet", "who", pod.address, "--at", before]).stdout.split())
    now = node.run(["vpcnet", "who", pod.address])
    assert (now.returncode, "Before that, it was leased to default/billing/api" in now.stdout) == (1, True)
    assert "this node's own address" in node.sh(["vpcnet", "who", node.address])
    assert who(node, "10.9.9.9")["state"] == "absent"
    rows = list(csv.DictReader(node.sh("vpcnet history --names").splitlines()))
    assert [(row["address"], row["name"]) for row in rows] == [
        (pod.address, "shop/cart-7d9f8"),
        (pod.address, "default/billing/api"),
    ]
    assert "write an IPv4 address" in node.run("vpcnet who cart").stderr


@pytest.fixture
def busy(boot):
    node = boot(cooldown=4)
    node.long_name = "n" * 63 + "/" + "p" * 253
    node.pod = node.add(ID, env={"CNI_ARGS": "K8S_POD_NAMESPACE={};K8S_POD_NAME={}".format(*node.long_name.split("/"))})
    node.others = node.add_many(10)
    settle(node, ready=3)
    return node


def test_status_fits_100_columns_and_a_problem_names_the_pod(lab, busy):
    lab.ec2.unassign_private_ip_addresses(NetworkInterfaceId=busy.eni_id, PrivateIpAddresses=[busy.pod.address])
    lab.ec2.create_network_interface(SubnetId=busy.subnet_id, PrivateIpAddress=busy.pod.address)
    busy.sh("systemctl restart vpcnet-agent")
    settle(busy)
    (problem,) = busy.status()["problems"]
    assert busy.long_name in problem
    text = busy.sh("vpcnet status")
    assert max(map(len, text.splitlines())) <= 100
    assert "".join(text.split()).count(busy.long_name) == 2
    assert all(each.name in text for each in busy.others)


def test_a_drain_prints_its_progress_and_not_the_kernels_log(busy):
    busy.stop(busy.pod, *busy.others)
    busy.sh("systemctl stop vpcnet-agent.socket vpcnet-agent")  # or it would do a part of the work
    done = busy.run("vpcnet drain --wait")
    assert (done.returncode, done.stderr) == (0, "")
    for words in (
        "The node is drained",
        "Asking EC2 to return",
        "Asking EC2 to detach",
        "0 leased, 0 cooling, 0 ready",
    ):
        assert words in done.stdout
    assert "kernel:" not in done.stdout and max(map(len, done.stdout.splitlines())) <= 100
