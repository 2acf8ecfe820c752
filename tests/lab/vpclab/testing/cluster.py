"""A real Kubernetes cluster on a lab's nodes. Its control plane runs on the controller."""

import contextlib
import json
import secrets
import subprocess

import yaml

from .. import layout
from .shell import wait_until

SERVICE_CIDR = "172.20.0.0/16"
SERVICE_IPV6_CIDR = "fd00:20::/108"
_SERVER = f"https://{layout.CONTROLLER_ADDRESS}:6443"
_ETCD = "http://127.0.0.1:2379"


class Cluster:
    def __init__(self, lab, folder, dual_stack=False):
        self._lab, self._folder, self._dual_stack = lab, folder, dual_stack
        self._processes = []
        token = secrets.token_hex(16)
        self._kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": {"server": _SERVER, "insecure-skip-tls-verify": True}}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "current-context": "lab",
        }
        (folder / "kubeconfig").write_text(json.dumps(self._kubeconfig))
        (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")

    @classmethod
    @contextlib.contextmanager
    def started(cls, lab, folder, dual_stack=False):
        """With `dual_stack`, services and nodes have IPv6 as their second family."""
        cluster = cls(lab, folder, dual_stack)
        try:
            cluster._start()
            yield cluster
        finally:
            for process in cluster._processes:
                process.kill()
                process.wait()

    def join(self, node, proxy_mode, max_pods):
        """kubelet and kube-proxy also start at each boot."""
        settings = yaml.safe_load(node.read("/etc/kubernetes/kubelet.conf"))
        settings["authentication"]["anonymous"] = {"enabled": True}
        node.put("/etc/kubernetes/kubelet.conf", settings | {"enableServer": True, "maxPods": max_pods})
        node.put("/etc/kubernetes/kubeconfig", self._kubeconfig)
        options = (
            f"--kubeconfig /etc/kubernetes/kubeconfig --node-ip {self._by_family(node.address, node.ipv6_address)}"
        )
        node.put("/etc/default/kubernetes", f'KUBELET_OPTIONS="{options}"\nPROXY_MODE={proxy_mode}\n')
        for program in ("kubelet", "kube-proxy"):
            node.install_program(layout.KUBERNETES / program)
        node.sh("systemctl enable --now kubelet kube-proxy")

    def kubectl(self, *words, **options):
        return self._lab.sh(self._kubectl(*words), **options)

    def _kubectl(self, *words):
        settings = [f"--kubeconfig={self._folder}/kubeconfig", f"--cache-dir={self._folder}/cache"]
        return [layout.KUBERNETES / "kubectl", *settings, *words]

    def apply(self, *objects):
        listed = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("apply", "--validate=false", "--filename=-", input=json.dumps(listed))

    def get(self, *words):
        return json.loads(self.kubectl("get", "--output=json", *words))

    def _by_family(self, ipv4: str, ipv6: str | None) -> str:
        return f"{ipv4},{ipv6}" if self._dual_stack and ipv6 else ipv4

    def _start(self):
        folder, key = self._folder, self._folder / "accounts.key"
        self._lab.sh(["openssl", "genrsa", "-out", key, "2048"])
        self._spawn("etcd", f"--data-dir={folder}/etcd", "--unsafe-no-fsync")
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={_ETCD}",
            f"--cert-dir={folder}",
            f"--advertise-address={layout.CONTROLLER_ADDRESS}",
            f"--token-auth-file={folder}/tokens",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-account-issuer={_SERVER}",
            f"--service-cluster-ip-range={self._by_family(SERVICE_CIDR, SERVICE_IPV6_CIDR)}",
            "--kubelet-preferred-address-types=InternalIP",
            "--disable-admission-plugins=ServiceAccount",
        )
        wait_until(lambda: self._lab.run(self._kubectl("get", "--raw=/readyz")).stdout == "ok", 180, interval=1)
        alone = (f"--kubeconfig={folder}/kubeconfig", "--leader-elect=false", "--secure-port=0")
        self._spawn("kube-scheduler", *alone)
        self._spawn("kube-controller-manager", *alone)

    def _spawn(self, program, *options):
        with (self._folder / f"{program}.log").open("w") as log:
            command = [layout.KUBERNETES / program, *options]
            self._processes.append(self._lab.popen(command, stdout=log, stderr=subprocess.STDOUT))
