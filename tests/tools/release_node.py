"""The releases, and a node in use under each. `step_release` in tests/lab/libexec/setup unpacks them."""

from collections.abc import Callable
from dataclasses import dataclass

from vpclab import layout
from vpclab.testing import wait_until

METRICS = "/var/lib/node_exporter/vpcnet.prom"
THEIR_ALLOWLIST = "^net\\.core\\.\n"
THEIR_TIMER = "[Timer]\nOnActiveSec=1h\n"
# A container of each runtime on each of two ENIs, and the port that it publishes under the same number.
PORTS = {"docker0": 8000, "podman0": 8001, "cni0": 8002, "docker1": 8010, "podman1": 8011, "cni1": 8012}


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
        plays = [{"import_playbook": "vpcnet.cni.site"}, lease_play(interface="lo")]
        node.play(plays, vars=self.variables, env=self.environment)
        return self.start_containers(node)


def furnish(node):
    """Give a new node things of its own that the roles change, and must put back."""
    node.put("/etc/cni/tuning/allowlist.conf", THEIR_ALLOWLIST)
    node.put("/usr/lib/systemd/system/nm-cloud-setup.service", "[Service]\nExecStart=/bin/true\n")
    node.put("/etc/systemd/system/nm-cloud-setup.timer", THEIR_TIMER)


def lease_play(**options):
    """A play for the node's named lease."""
    return {"hosts": "vpcnet", "gather_facts": False, "tasks": [{"vpcnet.cni.ip_lease": {"name": "dns", **options}}]}


def _through_cni(node):
    return [node.podman_run("web"), *node.add_many([f"job{number}" for number in range(10)])]


def _through_each_runtime(node):
    """The named lease, three servers and five jobs fill the nine addresses of an m5.large's primary ENI."""
    on_primary = _servers(node, 0)
    jobs = [node.add("batch-job", network="batch"), *node.add_many([f"job{number}" for number in range(4)])]
    on_second = _servers(node, 1)
    # The agent adds the name of a Docker container to its lease some time after the start.
    wait_until(lambda: {"docker0", "docker1"} <= {lease["pod"] for lease in node.status()["leases"]}, 120)
    return [*on_primary, *on_second, *jobs]


def _servers(node, device):
    docker, podman, cni = (f"{runtime}{device}" for runtime in ("docker", "podman", "cni"))
    mapping = {"hostPort": PORTS[cni], "containerPort": PORTS[cni], "protocol": "tcp"}
    return [
        node.docker_run(docker, options=["--publish", f"{PORTS[docker]}:{PORTS[docker]}"]),
        node.podman_run(podman, options=["--publish", f"{PORTS[podman]}:{PORTS[podman]}"]),
        node.add(cni, extra={"runtimeConfig": {"portMappings": [mapping]}}),
    ]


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
SECOND = Release(
    version="0.2.0",
    system="debian13",
    variables={
        **FIRST.variables,
        "vpcnet_ip_families": ["ipv4", "ipv6"],
        "vpcnet_networks": [{"name": "batch", "tuning": {"mtu": 1400}}],
    },
    start_containers=_through_each_runtime,
)
RELEASES = (FIRST, SECOND)
