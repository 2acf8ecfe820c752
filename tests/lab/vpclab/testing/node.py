"""One node of a lab."""

import contextlib
import json
import os
import secrets
from dataclasses import asdict, replace

from .. import layout
from . import repository
from .containers import CniCall, CniResult, Container
from .shell import Failure, Shell, wait_until

IMAGE = "localhost/bb:1"

_NETWORKD_FILE = """\
[Match]
Name=eth0

[Network]
KeepConfiguration=yes
IPv6AcceptRA=yes

[IPv6AcceptRA]
RouteMetric=100
"""


class Node(Shell):
    """Has name, instance_id, instance_type, address, ipv6_address, eni_id, mac, os, subnet_id, availability_zone."""

    def __init__(self, lab, facts):
        self.lab = lab
        vars(self).update(facts)

    def __repr__(self):
        return f"<{self.name} {self.address}>"

    def _wrap(self, words):
        return self.lab.enter([str(layout.ENTER), self.name, *words])

    def file(self, path):
        """The path by which this process can open a file of this boot. It must lead through no absolute link."""
        pid = self.lab.file(layout.RUN / "nodes" / self.name).read_text().split()[0]
        return self.lab.file(f"/proc/{pid}/root{path}")

    def put(self, path, content, mode=0o644):
        """Write text, bytes, or (as JSON) a dictionary or list."""
        if isinstance(content, dict | list):
            content = json.dumps(content)
        script = 'mkdir -p "$(dirname "$1")" && cat >"$1" && chmod "$2" "$1"'
        command = ["sh", "-c", script, "put", path, f"{mode:o}"]
        self.run(command, input=content, text=False, check=True)

    def read(self, path):
        return self.read_bytes(path).decode()

    def read_bytes(self, path):
        return self.run(["cat", "--", path], text=False, check=True).stdout

    def exists(self, path):
        return self.run(["test", "-e", path]).returncode == 0

    def json(self, command):
        return json.loads(self.sh(command))

    def status(self):
        return self.json("vpcnet status --json")

    def devices(self):
        """The device index of each leased address."""
        return {lease["address"]: lease["device"] for lease in self.status()["leases"]}

    def journal(self, unit=None, lines="all"):
        only = ["--unit", unit] if unit else []
        command = ["journalctl", "--no-pager", "--output=short-precise", f"--lines={lines}", *only]
        return self.run(command, timeout=60).stdout

    def enis(self):
        """The attached ENIs as EC2 describes them, by network card and device index."""
        found = self.lab.ec2.describe_network_interfaces(
            Filters=[{"Name": "attachment.instance-id", "Values": [self.instance_id]}]
        )["NetworkInterfaces"]
        place = ("NetworkCardIndex", "DeviceIndex")
        return sorted(found, key=lambda eni: [eni["Attachment"][key] for key in place])

    def calls(self):
        return self.lab.calls(self.name)

    def fault(self, kind, **options):
        return self.lab.fault(kind, node=self.name, **options)

    def play(self, playbook, **options):
        return self.lab.play(playbook, limit=self, **options)

    def module(self, name, args=None, **options):
        return self.lab.module(self, name, args, **options)

    def call(self, name, args=None, *, check=False, diff=False, may_fail=False):
        """As `module`, for one of the collection's, but with no playbook."""
        from . import direct  # Ansible takes a while to import

        if layout.OTHER_COLLECTIONS in os.environ:
            result = self.module(name, args, check=check, diff=diff, may_fail=may_fail)
            return {"changed": False, "failed": False, "warnings": [], **result}
        result = direct.call(self, name, args or {}, check=check, diff=diff)
        if result["failed"] and not may_fail:
            raise Failure(f"{name} failed on {self.name}: {result['msg']}")
        return result

    def save_disk(self, folder):
        """Copy it out of the lab, for `launch(disk=folder)` in any lab."""
        self.lab.request("save_disk", name=self.name, folder=str(folder))

    @property
    def containers(self):
        """Those that were started through this lab's handle, and not yet stopped through it."""
        return self.lab.containers[self.name]

    def reboot(self, orderly=False):
        self.containers.clear()
        self.lab.request("reboot", name=self.name, orderly=orderly)

    def power_off(self) -> None:
        """Kill the node at once. EC2 is not told."""
        self.containers.clear()
        self.lab.request("power", name=self.name, on=False)

    def power_on(self) -> None:
        self.lab.request("power", name=self.name, on=True)

    def cut_off(self, ec2: bool = True, metadata: bool = False) -> None:
        """Drop the node's packets to these services until `reconnect`. All its other traffic goes on."""
        self.lab.request("cut_off", name=self.name, ec2=ec2, metadata=metadata)

    def reconnect(self) -> None:
        self.cut_off(ec2=False)

    def terminate(self):
        self.containers.clear()
        self.lab.request("terminate", name=self.name)

    def set_credentials(self, enabled):
        self.lab.request("credentials", name=self.name, state="on" if enabled else "off")

    def set_policy(self, statements):
        """In place of those of docs/iam/node.json."""
        self.lab.request("policy", name=self.name, policies=[{"Statement": statements}])

    def add_policies(self, *names: str) -> None:
        """Hold the node to docs/iam/node.json and these policies beside it, such as "elastic-ip"."""
        paths = [layout.NODE_POLICY, *(layout.NODE_POLICY.with_stem(name) for name in names)]
        self.lab.request("policy", name=self.name, policies=[json.loads(path.read_text()) for path in paths])

    def advertise(self, **schedule: float | None) -> None:
        """Have the router advertise itself to this node now, and from now on with this `lifetime` and `interval`."""
        self.lab.request("advertise", name=self.name, **schedule)

    def ipv6_default_routes(self) -> list[dict]:
        """Those of the main table, as `ip -json` lists them."""
        return self.json("ip -json -6 route show default")

    def use_networkd(self) -> None:
        """Make systemd-networkd handle eth0's router advertisements in the kernel's place, also after a reboot."""
        self.put("/etc/systemd/network/10-eth0.network", _NETWORKD_FILE)
        self.sh("systemctl enable systemd-networkd && systemctl restart systemd-networkd")
        wait_until(lambda: self.sh("ip -6 route show default metric 100"), what="networkd's default route")
        self.sh("ip -6 route flush default metric 1024")

    def unlock_clock(self):
        """Make the Python programs that start from now on follow `shift_clock`."""
        library = self.sh(["python3", "-c", "import sysconfig; print(sysconfig.get_path('stdlib'))"])
        self.sh(["cp", "/usr/local/libexec/lab/shifted_clock.py", library])
        # The one module that Python reads from the disk at every start, even with -I -S.
        self.sh(f"echo 'import shifted_clock' >>{library}/encodings/__init__.py")
        self.sh(["python3", "-c", ""])

    def shift_clock(self, seconds):
        """Put their wall clock this many whole seconds from the true time, until the next boot."""
        self.sh(["ln", "--symbolic", "--force", "--", seconds, "/run/lab-clock"])

    def start_kubelet(self):
        """Run the static pods in /etc/kubernetes/manifests."""
        self.install_program(layout.KUBELET)
        self.sh("systemctl start kubelet")

    def install_program(self, path):
        self.put(f"/usr/local/bin/{path.name}", path.read_bytes(), 0o755)

    def start_nomad(self):
        """A server and a client in one, with the drivers raw_exec and docker."""
        self.install_program(layout.NOMAD)
        self.sh("cp -r /usr/local/share/lab/nomad/. /etc && systemctl start nomad")
        wait_until(lambda: '"Status": "ready"' in self.run("nomad node status -self -json").stdout, 180, interval=1)

    def offer_packages(self, *names):
        """Let apt find these spare packages and what they need. As on a new instance, it has no package lists yet."""
        archive = repository.archive_of(names or ("network-manager", "nftables", "python3-apt"))
        self.run("mkdir -p /srv/packages && tar -x -C /srv/packages", input=archive, text=False, check=True)
        self.put("/etc/apt/sources.list", "deb [trusted=yes] file:/srv/packages ./\n")
        self.sh("find /var/lib/apt/lists -type f -delete")

    def install(self, *names):
        """Install spare packages. Their services are enabled as Debian enables them, and not started."""
        self.offer_packages(*names)
        self.put("/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", 0o755)
        install = f"apt-get install --yes --no-install-recommends {' '.join(names)}"
        self.sh(f"apt-get update && DEBIAN_FRONTEND=noninteractive {install} && rm /usr/sbin/policy-rc.d", timeout=300)
        self.sh("systemctl try-reload-or-restart dbus")  # so that it knows the packages' new users

    def install_docker(self, *more):
        """Debian 12's, with further spare packages. It is not started."""
        self.put("/etc/docker/daemon.json", {"exec-opts": ["native.cgroupdriver=cgroupfs"], "oom-score-adjust": 0})
        self.install("docker.io", *more)

    def podman_run(self, name=None, network="vpcnet", options=(), command=()):
        """Start a real container."""
        name = name or _new_name()
        self.sh(["podman", "run", "-d", "--name", name, "--network", network, *options, IMAGE, *command])
        return self._noted([self.inspect("podman", name, network)])[0]

    def docker_run(self, name=None, network="vpcnet", options=(), command=()):
        """The same under Docker."""
        name = name or _new_name()
        self.sh(["docker", "run", "-d", "--name", name, "--network", network, *options, IMAGE, *command])
        return self._noted([self.inspect("docker", name, network)])[0]

    def inspect(self, engine, name, network="vpcnet"):
        (details,) = self.json([engine, "inspect", name])
        settings = details["NetworkSettings"]
        joined = settings["Networks"][network]
        ipv6_address = joined.get("GlobalIPv6Address") or None
        address = joined["IPAddress"] or ipv6_address or ""
        return Container(self, name, address, settings["SandboxKey"], engine=engine, ipv6_address=ipv6_address)

    def cni(self, verb, id="", **options):
        """Call the plugins as a runtime would. The options are CniCall's."""
        return self.cni_many([CniCall(verb, id, **options)])[0]

    def cni_many(self, calls):
        """Make all the calls at the same moment."""
        request = json.dumps([asdict(call) for call in calls])
        answer = self.sh(["/usr/local/libexec/lab/cni-calls"], input=request)
        return [CniResult(**result) for result in json.loads(answer)]

    def add(self, name=None, **options):
        """Make a bare network namespace and ADD it: a container without the cost of a runtime."""
        return self.add_many([name or _new_name()], **options)[0]

    def add_many(self, count_or_names, **options):
        names = count_or_names
        if isinstance(names, int):
            names = [_new_name() for _number in range(names)]
        calls = [CniCall("ADD", name, **options) for name in names]
        started = [
            Container(self, call.id, result.address, _netns(call), call, result, ipv6_address=result.ipv6_address)
            for call, result in zip(calls, self._must_succeed(calls), strict=True)
        ]
        return self._noted(started)

    def _noted(self, started):
        self.containers.extend(started)
        return started

    def stop(self, *containers):
        """Remove containers of any kind, with the DEL that goes with that."""
        for container in containers:
            with contextlib.suppress(ValueError):
                self.containers.remove(container)
        for engine, options in (("podman", ["--time=0"]), ("docker", [])):
            real = [container.name for container in containers if container.engine == engine]
            if real and self.os == "debian11":  # whose podman has that option only for stop
                self.sh([engine, "stop", "--time=0", *real])
                self.sh([engine, "rm", "--force", *real])
            elif real:
                self.sh([engine, "rm", "--force", *options, *real])
        if bare := [container.call for container in containers if container.call]:
            self._must_succeed([replace(call, verb="DEL") for call in bare])
            ours = "".join(f"netns delete {call.id}\n" for call in bare if call.netns is None)
            self.run(["ip", "-force", "-batch", "-"], input=ours)

    def _must_succeed(self, calls):
        results = self.cni_many(calls)
        failures = [
            f"{call.verb} {call.id}: {result.stdout.strip()} {result.stderr.strip()}"
            for call, result in zip(calls, results, strict=True)
            if not result.ok
        ]
        if failures:
            raise Failure(os.linesep.join([f"CNI calls failed on {self.name}", *failures]))
        return results


def _new_name():
    return f"c{secrets.token_hex(4)}"


def _netns(call):
    return call.netns or f"/run/netns/{call.id}"
