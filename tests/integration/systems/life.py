"""One node's whole life, for a system on which little else is run."""

import json

from integration.nodes import assigned, fetch, peer_echo
from integration.runtimes.workloads import SERVER
from vpclab import layout
from vpclab.testing import wait_until

PORT = 8088
_ECHO_PORT = 7100


def live(node, folder, patience=120, engines=("podman",), **more):
    """The node's ENIs must have three secondary addresses each, so that five containers need two."""
    lab = node.lab
    variables = {
        "vpcnet_minimum_ip_target": 5,
        "vpcnet_warm_ip_target": 1,
        "vpcnet_cooldown": 0,
        "vpcnet_container_tuning": {"sysctl": {"net.core.somaxconn": 777}},
        "vpcnet_tuning_allowlist": [r"^net\.core\.somaxconn$"],
        "vpcnet_allow_restart": True,
        "vpcnet_wait_timeout": patience,
        "vpcnet_selftest_timeout": patience,
        "vpcnet_selftest_report": f"{folder}/selftest.json",
        "vpcnet_audit_dir": f"{folder}/audit",
        **more,
    }
    routing = "ip rule; ip -4 route show table all; nft list tables | grep vpcnet || true"
    before = node.sh(routing)
    node.play("vpcnet.cni.selftest", vars=variables)
    assert (len(node.enis()), assigned(node)) == (1, set())
    assert "[WARNING]" not in node.play("vpcnet.cni.site", vars=variables).output

    published = {}
    for port, engine in enumerate(engines, PORT):
        published[port] = getattr(node, f"{engine}_run")(options=["-p", f"{port}:80"], command=SERVER)
    containers = [*published.values(), *node.add_many(5 - len(engines))]
    assert (len({each.address for each in containers}), set(node.devices().values())) == (5, {0, 1})
    with peer_echo(lab, _ECHO_PORT):
        for container in containers:
            assert lab.ping(container, wait=30) and containers[0].ping(container, wait=30)
            assert fetch(container, f"10.0.0.1:{_ECHO_PORT}", 30) == container.address
            assert fetch(container, lab.outside_address, 30) == node.address
            assert container.run(f"curl --silent --max-time 30 http://{layout.METADATA_ADDRESS}").returncode == 7
            assert container.sh("cat /proc/sys/net/core/somaxconn") == "777"
    for port in published:
        wait_until(lambda port=port: fetch(lab, f"{node.address}:{port}/cgi-bin/peer", 30) == "10.0.0.1", patience)

    node.play("vpcnet.cni.audit", vars=variables)
    findings = json.loads((folder / "audit/audit.json").read_text())["findings"]
    assert [each for each in findings if each["severity"] != "info"] == []
    assert node.play("vpcnet.cni.site", vars=variables).changed == []
    assert "Traceback" not in node.journal("vpcnet-agent")

    node.stop(*containers)
    node.play("vpcnet.cni.remove", vars=variables)
    assert (len(node.enis()), assigned(node), node.exists("/opt/vpcnet")) == (1, set(), False)
    assert node.sh(routing) == before
