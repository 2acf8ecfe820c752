"""site and the audit warn the nodes that cannot give a second ENI back as they power off, and no others."""

import json

import pytest

pytestmark = pytest.mark.extended

SITE = "vpcnet.cni.site"
HOSTS = {
    "growing": {},
    "keyless": {"vpcnet_refill": "controller", "vpcnet_minimum_ip_target": 12},
    "foreign": {},
    "elastic": {},
}
NO_CREDENTIALS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "AWS_EC2_METADATA_DISABLED": "true"}


@pytest.fixture
def inventory(lab, launch, tmp_path):
    subnet = lab.create_subnet("10.0.32.0/24", public=True)
    nodes = {name: launch(name=name, subnet_id=subnet, credentials=name != "keyless") for name in HOSTS}
    allocation = lab.ec2.allocate_address()["AllocationId"]
    lab.ec2.associate_address(AllocationId=allocation, NetworkInterfaceId=nodes["elastic"].eni_id)
    own = lab.ec2.create_network_interface(SubnetId=subnet)["NetworkInterface"]["NetworkInterfaceId"]
    lab.ec2.attach_network_interface(NetworkInterfaceId=own, InstanceId=nodes["foreign"].instance_id, DeviceIndex=1)
    path = tmp_path / "settings.yml"
    path.write_text(json.dumps({"vpcnet": {"hosts": HOSTS}}))
    return ["-i/run/lab/inventory/hosts.yml", f"-i{path}"]


def warned(play):
    return {name for name in HOSTS if f"[WARNING]: {name}: the public address" in play.output}


def test_check_mode_site_and_the_audit_warn_the_same_nodes(lab, installed, inventory, audit):
    """Check mode comes first, so it warns before a node has boto3, or says that it could not check."""
    options = {"limit": ["growing", "foreign", "elastic"], "args": [*inventory, "--tags=pool"], "check": True}
    assert warned(lab.play(SITE, env=installed, **options)) == {"foreign"}
    blind = lab.play(SITE, env=installed | NO_CREDENTIALS, **options)
    assert not warned(blind) and "foreign: it was not checked" in blind.output

    with_keys = options["limit"]
    assert warned(lab.play(SITE, limit=with_keys, args=inventory, env=installed | NO_CREDENTIALS)) == {"foreign"}
    assert warned(lab.play(SITE, limit="keyless", args=inventory, env=installed)) == {"keyless"}
    done = audit(args=inventory)
    at_risk = {("public_address_at_risk", "")}
    assert [done.problems(name) for name in HOSTS] == [set(), at_risk, at_risk, set()]
    foreign, keyless = (done.finding(name, "public_address_at_risk") for name in ("foreign", "keyless"))
    assert "is not the pool's" in foreign["found"] and "refill: controller" in keyless["found"]
    assert "vpcnet_max_eni" not in foreign["remedy"] and "vpcnet_max_eni" in keyless["remedy"]
