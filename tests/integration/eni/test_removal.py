"""The one way to detach and delete an ENI, as the self-test's clean-up and the module eni use it."""

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core import paths
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2 import calls
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2.client import Connection
from ansible_collections.vpcnet.cni.plugins.module_utils._core.eni import ensure, request
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import VpcnetError
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import tags
from ansible_collections.vpcnet.cni.plugins.module_utils._core.selftest import journal, undo

SECONDS = 60
TAG_SCOPED = {"kind": "error", "code": "UnauthorizedOperation", "untagged": tags.OWNER}


@pytest.fixture
def home(cloud, clock, monkeypatch, tmp_path):
    monkeypatch.setattr(undo, "time", clock)
    monkeypatch.setattr(paths, "CONFIG_DIR", tmp_path / "none")
    return cloud.launch().instance_id


def create(cloud, home, run="this"):
    """An ENI that both the self-test and the module take for theirs."""
    marks = {tags.OWNER: "operator", tags.INSTANCE: home, "vpcnet:name": run, journal.TAG: run}
    tagging = [{"ResourceType": "network-interface", "Tags": calls.tag_list(marks)}]
    made = cloud.ec2.create_network_interface(SubnetId=cloud.subnet_id, TagSpecifications=tagging)
    return made["NetworkInterface"]["NetworkInterfaceId"]


def attach(cloud, eni_id, instance_id):
    answer = cloud.ec2.attach_network_interface(NetworkInterfaceId=eni_id, InstanceId=instance_id, DeviceIndex=1)
    return answer["AttachmentId"]


def secondary_enis(cloud):
    enis = map(calls.read_eni, cloud.ec2.describe_network_interfaces()["NetworkInterfaces"])
    return {eni.id: eni.instance_id for eni in enis if not eni.is_primary}


def make_absent(home):
    asked = request.parse({"name": "this", "instance_id": home, "state": "absent"})
    return [change.summary for change in ensure.ensure(asked, Connection(), SECONDS, list, check=False).changes]


@pytest.fixture(params=["selftest", "module"])
def remove(request, client, home):
    """Returns whether the caller says that the ENI is gone."""

    def by_selftest():
        return undo.from_elsewhere(client, "this", home, (), SECONDS)

    def by_module():
        try:
            make_absent(home)
        except VpcnetError:
            return False
        return True

    return by_selftest if request.param == "selftest" else by_module


@pytest.mark.parametrize(
    "fault",
    [
        {"kind": "lost-reply", "action": "Detach*,DeleteNetworkInterface"},
        {"kind": "error", "action": "Detach*,DeleteNetworkInterface", "count": 3},
        {"kind": "throttle", "action": "Detach*,DeleteNetworkInterface", "count": 3},
        {"kind": "error", "action": "Detach*", "code": "IncorrectInstanceState", "count": 3},
        {"kind": "error", "action": "Detach*", "code": "InvalidAttachmentID.NotFound", "count": 1},
        {"kind": "error", "action": "DeleteNetworkInterface", "code": "InvalidNetworkInterface.InUse", "count": 3},
    ],
)
def test_only_our_eni_goes_and_without_force_whatever_ec2_does_meanwhile(cloud, home, remove, fault):
    attach(cloud, create(cloud, home), home)
    other = create(cloud, home, run="another")
    cloud.fault(**TAG_SCOPED)
    cloud.fault(**fault)
    assert remove()
    assert secondary_enis(cloud) == {other: ""}
    assert [call for call in cloud.call_log() if "Force" in call["params"]] == []


def test_an_attachment_that_reads_do_not_show_yet_is_found(cloud, home, remove):
    eni_id = create(cloud, home)
    cloud.fault("stale", count=4)
    attach(cloud, eni_id, home)
    assert remove()
    assert secondary_enis(cloud) == {}


@pytest.mark.parametrize("reads_lag", [False, True])
def test_an_eni_that_was_moved_to_another_instance_stays_there(cloud, home, remove, reads_lag):
    eni_id, elsewhere = create(cloud, home), cloud.launch().instance_id
    attachment = attach(cloud, eni_id, home)
    if reads_lag:
        cloud.fault("stale", count=2)
    cloud.ec2.detach_network_interface(AttachmentId=attachment)
    attach(cloud, eni_id, elsewhere)
    assert not remove()
    assert secondary_enis(cloud) == {eni_id: elsewhere}


def test_a_detachment_that_never_ends_is_asked_for_once_and_waited_for_until_the_deadline(cloud, clock, home, remove):
    attach(cloud, create(cloud, home), home)
    cloud.fault("slow-detach", seconds=600)
    assert not remove()
    assert clock.slept == pytest.approx(SECONDS)
    assert cloud.calls()["DetachNetworkInterface"] == 1


def test_the_module_reports_each_write_once_although_its_reply_was_lost(cloud, home):
    eni_id = create(cloud, home)
    attach(cloud, eni_id, home)
    cloud.fault("lost-reply", action="Detach*,DeleteNetworkInterface")
    assert make_absent(home) == [f"detach {eni_id}", f"delete {eni_id}"]


def test_the_module_says_which_write_is_overdue_and_what_it_did_before(cloud, home):
    eni_id = create(cloud, home)
    attach(cloud, eni_id, home)
    cloud.fault("slow-detach", seconds=600)
    with pytest.raises(
        VpcnetError, match=f"cannot delete {eni_id} within wait_timeout: .*before that: detach {eni_id}"
    ):
        make_absent(home)
