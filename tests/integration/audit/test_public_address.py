"""site and the audit warn the nodes that a second ENI would cost their public address, and no others."""

import json

import pytest

pytestmark = pytest.mark.extended

SITE = "vpcnet.cni.site"
HOSTS = {
    "growing": {},
    "keyless": {"vpcnet_refill": "controller", "vpcnet_minimum_ip_target": 12},
    "single": {"vpcnet_max_eni": 1},
    "elastic": {},
}
NO_CREDENTIALS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "AWS_EC2_METADATA_DISABLED": "true"}


@pytest.fixture
def inventory(lab, launch, tmp_path):
    subnet = lab.create_subnet("10.0.32.0/24", public=True)
    nodes = {name: launch(name=name, subnet_id=subnet, credentials=name != "keyless") for name in HOSTS}
    allocation = lab.ec2.allocate_address()["AllocationId"]
    lab.ec2.associate_address(AllocationId=allocation, NetworkInterfaceId=nodes["elastic"].eni_id)
    path = tmp_path / "settings.yml"
    path.write_text(json.dumps({"vpcnet": {"hosts": HOSTS}}))
    return ["-i/run/lab/inventory/hosts.yml", f"-i{path}"]


def warned(play):
    return {name for name in HOSTS if f"[WARNING]: {name}: the public address" in play.output}


def test_check_mode_site_and_the_audit_warn_the_same_nodes(lab, installed, inventory, audit):
    """Check mode comes first, so it warns before a node has boto3, or says that it could not check."""
    options = {"limit": ["growing", "elastic"], "args": [*inventory, "--tags=pool"], "check": True}
    assert warned(lab.play(SITE, env=installed, **options)) == {"growing"}
    blind = lab.play(SITE, env=installed | NO_CREDENTIALS, **options)
    assert not warned(blind) and "growing: it was not checked" in blind.output

    with_keys = ["growing", "single", "elastic"]
    assert warned(lab.play(SITE, limit=with_keys, args=inventory, env=installed | NO_CREDENTIALS)) == {"growing"}
    assert warned(lab.play(SITE, limit="keyless", args=inventory, env=installed)) == {"keyless"}
    done = audit(args=inventory)
    at_risk = {("public_address_at_risk", "")}
    assert [done.problems(name) for name in HOSTS] == [at_risk, at_risk, set(), set()]
    growing, keyless = (done.finding(name, "public_address_at_risk") for name in ("growing", "keyless"))
    assert "can get a second ENI" in growing["found"] and "has a second ENI" in keyless["found"]
    assert "Elastic IP" in growing["remedy"] and "vpcnet_max_eni" in keyless["remedy"]
