"""The report of a real audit: its leases, the variable that leaves them out, and a subnet that runs low."""

import pytest
from tools import browser

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def fleet(lab, installed):
    """Two nodes in a small subnet. Returns the node and the container of each kind, and a named lease's address."""
    subnet_id = lab.create_subnet("10.0.16.0/26")
    first, second = (lab.launch(name=name, subnet_id=subnet_id) for name in ("first", "second"))
    lab.play("vpcnet.cni.site", env=installed)
    containers = [(first, first.podman_run("storefront")), (second, second.add("nightly-job"))]
    return containers, second.call("ip_lease", {"name": "resolver"})["address"]


def test_the_page_says_which_node_and_container_hold_an_address(fleet, audit):
    containers, named = fleet
    done = audit()
    assert done.report["passed"]
    with browser.started() as chromium:
        for node, name, address in [
            *((node.name, container.name, container.address) for node, container in containers),
            ("second", "resolver", named),
        ]:
            chromium.open(done.folder / "audit.html")
            chromium.enter("#leases input", address)
            assert chromium.texts("#leases .answer b") == [name, node]
            assert not chromium.complaints()
    node = containers[0][0]
    (listed,), (held,) = done.node(node)["leases"], node.status()["leases"]
    assert listed == {key: held.get(key) for key in listed} | {"name": "storefront"}


def test_a_variable_leaves_the_leases_out_of_an_audit_a_merge_and_the_module(fleet, audit, lab, installed):
    without = {"vpcnet_audit_leases": False}
    merged = audit("vpcnet.cni.audit_merge", vars=without | {"vpcnet_audit_slices": str(audit().folder)})
    for done in (audit(vars=without), merged):
        assert [(each["leases_left_out"], each["leases"]) for each in done.report["nodes"]] == [(True, None)] * 2
        assert [path.name for path in done.folder.iterdir() if "storefront" in path.read_text()] == []
    task = {"name": "Audit", "vpcnet.cni.node_audit": {"ec2": False}}
    assert lab.play([task], limit="first", vars=without, env=installed).result("Audit")["node"]["leases"] is None


def test_a_subnet_past_the_threshold_fails_the_play_once(fleet, audit):
    done = audit(vars={"vpcnet_audit_subnet_threshold": 5})
    (finding,) = [each for each in done.report["findings"] if each["severity"] != "info"]
    assert (finding["rule"], finding["subject"]) == ("subnet_low", done.report["subnets"][0]["id"])
    assert not done.play.ok


def test_a_threshold_that_is_no_percentage_is_refused_by_name(fleet, audit):
    done = audit(limit="first", vars={"vpcnet_audit_subnet_threshold": 900})
    assert "vpcnet_audit_subnet_threshold is 900" in done.finding("first", "node_not_audited")["found"]
