"""The releases, and a node in use under each. `step_release` in tests/lab/libexec/setup unpacks them."""

from collections.abc import Callable
from dataclasses import dataclass

from vpclab import layout

METRICS = "/var/lib/node_exporter/vpcnet.prom"
THEIR_ALLOWLIST = "^net\\.core\\.\n"
THEIR_TIMER = "[Timer]\nOnActiveSec=1h\n"


@dataclass(frozen=True)
class Release:
    version: str
    system: str
    variables: dict
    start_containers: Callable

    @property
    def folder(self):
        return layout.BUILD / f"release-{self.version}"

    @property
    def collection(self):
        return self.folder / "ansible_collections/vpcnet/cni"

    @property
    def environment(self):
        """Makes a play use this release in the checkout's place."""
        return {"ANSIBLE_COLLECTIONS_PATH": self.folder}

    @property
    def fixtures(self):
        return layout.CHECKOUT / f"tests/data/release-{self.version}"

    @property
    def remedy(self):
        return f"release {self.version} is missing: fetch the whole git history, then run `make setup`"

    def is_unpacked(self):
        return (self.folder / "installed").exists()

    def install(self, node):
        """Install the release, and lease a name. Returns running containers, which take two ENIs."""
        node.play("vpcnet.cni.site", vars=self.variables, env=self.environment)
        node.module("ip_lease", {"name": "dns", "interface": "lo"}, env=self.environment)
        return self.start_containers(node)


def furnish(node):
    """Give a new node things of its own that the roles change, and must put back."""
    node.put("/etc/cni/tuning/allowlist.conf", THEIR_ALLOWLIST)
    node.put("/usr/lib/systemd/system/nm-cloud-setup.service", "[Service]\nExecStart=/bin/true\n")
    node.put("/etc/systemd/system/nm-cloud-setup.timer", THEIR_TIMER)


def _through_cni(node):
    return [node.podman_run("web"), *node.add_many([f"job{number}" for number in range(10)])]


FIRST = Release(
    version="0.1.0",
    system="debian12",
    variables={
        "vpcnet_warm_ip_target": 4,
        "vpcnet_minimum_ip_target": 16,
        "vpcnet_cooldown": 1,
        "vpcnet_metrics_textfile": METRICS,
        "vpcnet_host_tuning": {"sysctl": {"net.core.somaxconn": 777}, "enis": {"txqlen": 2000}},
        "vpcnet_container_tuning": {"sysctl": {"net.ipv4.tcp_keepalive_time": 60}},
        "vpcnet_chained_plugins": [{"type": "vpcnet-tuning", "txQLen": 500}],
        "vpcnet_tuning_allowlist": ["net.ipv4.tcp_keepalive_time"],
    },
    start_containers=_through_cni,
)
RELEASES = (FIRST,)
