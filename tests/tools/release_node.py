"""A node in use under the last release, and the fixtures that are recorded from one.

To record them, once for each release: cd tests && sudo PYTHONPATH=lab ../.venv/bin/python -m tools.release_node
A released version's fixtures never change afterwards.
"""

import json
import shutil
import tempfile
from pathlib import Path

from vpclab import layout
from vpclab.testing import Lab, wait_until

from . import public_interface, reference

VERSION = "0.1.0"
INSTALLED = layout.BUILD / f"release-{VERSION}"
FIXTURES = layout.CHECKOUT / f"tests/data/release-{VERSION}"
ENVIRONMENT = {"ANSIBLE_COLLECTIONS_PATH": INSTALLED}
METRICS = "/var/lib/node_exporter/vpcnet.prom"
THEIR_ALLOWLIST = "^net\\.core\\.\n"
THEIR_TIMER = "[Timer]\nOnActiveSec=1h\n"
VARIABLES = {
    "vpcnet_warm_ip_target": 4,
    "vpcnet_minimum_ip_target": 16,
    "vpcnet_cooldown": 1,
    "vpcnet_metrics_textfile": METRICS,
    "vpcnet_host_tuning": {"sysctl": {"net.core.somaxconn": 777}, "enis": {"txqlen": 2000}},
    "vpcnet_container_tuning": {"sysctl": {"net.ipv4.tcp_keepalive_time": 60}},
    "vpcnet_chained_plugins": [{"type": "vpcnet-tuning", "txQLen": 500}],
    "vpcnet_tuning_allowlist": ["net.ipv4.tcp_keepalive_time"],
}
STORED = "/etc/vpcnet /var/lib/vpcnet /run/vpcnet /run/cni/tuning /opt/vpcnet/plugin-dirs.json"


def furnish(node):
    """Give a new node things of its own that the roles change, and must put back."""
    node.put("/etc/cni/tuning/allowlist.conf", THEIR_ALLOWLIST)
    node.put("/usr/lib/systemd/system/nm-cloud-setup.service", "[Service]\nExecStart=/bin/true\n")
    node.put("/etc/systemd/system/nm-cloud-setup.timer", THEIR_TIMER)


def install(node):
    """Install the release, and lease a name. Returns eleven running containers, which takes two ENIs."""
    node.play("vpcnet.cni.site", vars=VARIABLES, env=ENVIRONMENT)
    node.module("ip_lease", {"name": "dns", "interface": "lo"}, env=ENVIRONMENT)
    return [node.podman_run("web"), *node.add_many([f"job{number}" for number in range(10)])]


def record(node):
    furnish(node)
    install(node)[-1].stop()
    wait_until(lambda: 'vpcnet_adds_total{result="ok"} 11' in node.read(METRICS))
    wait_until(lambda: node.status()["counts"]["ready"] == 5)
    with tempfile.TemporaryDirectory(dir=node.lab.directory) as folder:
        variables = {**VARIABLES, "vpcnet_audit_dir": folder, "vpcnet_audit_publish": True}
        play = node.play("vpcnet.cni.audit", vars=variables, env=ENVIRONMENT)
        shutil.copy(Path(folder, "audit.json"), FIXTURES)
    published = play.result("Write the reports")["ansible_stats"]["data"]
    (FIXTURES / "published.json").write_text(json.dumps(published) + "\n")
    node.sh("systemctl stop vpcnet-agent.socket vpcnet-agent.service")
    node.sh("vpcnet undrain")  # the last process to close the store moves the log into it
    status = node.status()
    (FIXTURES / "status.json").write_text(json.dumps(status, indent=1) + "\n")
    for path in node.sh(f"find {STORED} -name '*.json' -o -name 'pool.db*' -size +0 -not -name '*-shm'").split():
        (FIXTURES / "node" / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        (FIXTURES / "node" / path[1:]).write_bytes(node.read_bytes(path))
    facts = {
        *public_interface.of_collection(INSTALLED / "ansible_collections/vpcnet/cni", reference.module_docs(INSTALLED)),
        *public_interface.of_commands(lambda *words: node.sh(["vpcnet", *words, "--help"])),
        *public_interface.of_metrics(node.read(METRICS)),
        *public_interface.of_document("status", status),
    }
    (FIXTURES / "interface.txt").write_text("".join(f"{fact}\n" for fact in sorted(facts)))
    shutil.copy(INSTALLED / "ansible_collections/vpcnet/cni/roles/audit/files/audit.schema.json", FIXTURES)
    rules = (INSTALLED / "ansible_collections/vpcnet/cni/docs/audit.md").read_text()
    (FIXTURES / "audit_rules.txt").write_text("".join(f"{name}\n" for name in public_interface.rule_names(rules)))


if __name__ == "__main__":
    FIXTURES.mkdir()
    with Lab.start(nodes=1) as lab:
        record(lab.nodes[0])
