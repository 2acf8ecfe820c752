"""What the EKS image and Ubuntu 24.04 have, on Debian 12."""

import pytest
from vpclab.testing.node import IMAGE

pytestmark = pytest.mark.extended

ROLE = [{"ansible.builtin.import_role": {"name": "vpcnet.cni.host"}}]
AS_ON_EKS = "[Network]\r\nManageForeignRoutes = no\n# theirs\nManageForeignRoutingPolicyRules=false\n"
OF_IMAGE, OF_OPERATOR = "/usr/lib/systemd/networkd.conf.d/80-release.conf", "/etc/systemd/networkd.conf.d/85-own.conf"


@pytest.mark.parametrize(
    ("before_its_start", "after_its_start", "needs_restart"),
    [
        ({OF_IMAGE: AS_ON_EKS}, {}, False),
        ({}, {OF_IMAGE: AS_ON_EKS}, True),
        ({OF_IMAGE: "[Network]\nManageForeignRoutes=no\n"}, {}, True),
        ({OF_IMAGE: AS_ON_EKS.replace("Network", "DHCPv4")}, {}, True),
        ({OF_IMAGE: AS_ON_EKS, OF_OPERATOR: "[Network]\nManageForeignRoutes=yes\n"}, {}, True),
        ({OF_IMAGE: AS_ON_EKS, OF_IMAGE.replace("/usr/lib", "/etc"): ""}, {}, True),
    ],
    ids=["EKS", "not read yet", "one key", "another section", "overridden", "masked"],
)
def test_networkd_needs_no_restart_where_it_has_our_settings_already(
    node, before_its_start, after_its_start, needs_restart
):
    for path, text in before_its_start.items():
        node.put(path, text)
    node.sh("sleep 0.1; systemctl start dbus systemd-networkd")
    for path, text in after_its_start.items():
        node.put(path, text)
    assert ("vpcnet_allow_restart" in node.play(ROLE).output) == needs_restart


def test_a_podman_with_netavark_1_4_works_once_it_is_set_as_the_manual_says(lab, node):
    node.install("netavark")
    node.sh("sed -i 's/^network_backend.*//; s/^network_config_dir.*//' /etc/containers/containers.conf")
    assert node.sh("podman info --format {{.Host.NetworkBackend}}") == "netavark"
    refused = node.play("vpcnet.cni.site", vars={"vpcnet_runtimes": ["podman"]}, may_fail=True)
    assert "netavark 1.4 is too old" in refused.output

    node.put("/etc/containers/containers.conf.d/50-cni.conf", '[network]\nnetwork_backend = "cni"\n')
    assert "[WARNING]" not in node.play("vpcnet.cni.site", vars={"vpcnet_runtimes": ["podman"]}).output
    assert lab.ping(node.podman_run())
    node.sh(f"podman run --rm {IMAGE} true")
