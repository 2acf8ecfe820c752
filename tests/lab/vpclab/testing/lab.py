"""A running lab, seen from a Python process inside or outside it."""

import functools
import os
import subprocess
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from .. import clients, control, layout
from ..address_helpers import AddressHelpers
from . import plays
from .node import Node
from .outside import Outside
from .shell import Failure, Shell, wait_until

WRITES = ("Assign", "Attach", "Create", "Delete", "Detach", "Modify", "Unassign")
WRITES += ("AllocateAddress", "AssociateAddress", "DisassociateAddress", "ReleaseAddress")
COLD_FILL_SECONDS = {"AssignPrivateIpAddresses": 1, "CreateNetworkInterface": 3, "AttachNetworkInterface": 3}


def permission(peer: str, protocol: str = "-1", port: int | None = None) -> dict:
    """An entry of IpPermissions. For ICMP, `port` is the type."""
    if peer.startswith("sg-"):
        entry = {"UserIdGroupPairs": [{"GroupId": peer}]}
    else:
        entry = {"Ipv6Ranges": [{"CidrIpv6": peer}]} if ":" in peer else {"IpRanges": [{"CidrIp": peer}]}
    if protocol in ("tcp", "udp"):
        entry |= {"FromPort": port or 0, "ToPort": port or 65535}
    elif protocol != "-1":
        entry |= {"FromPort": -1 if port is None else port, "ToPort": -1}
    return {"IpProtocol": protocol, **entry}


class Lab(Shell, AddressHelpers):
    """`run` and `sh` run on the controller. Has the facts of `lab info` as attributes."""

    name = "controller"
    ipv6_address = layout.CONTROLLER_IPV6_ADDRESS
    wait_until = staticmethod(wait_until)

    def __init__(self, directory, process=None):
        self.directory, self._process = directory, process
        self.containers = defaultdict(list)  # by node
        self._client = control.Client(directory)
        self._pid = self._client.supervisor_pid()
        self._environment = self.request("environment")
        vars(self).update({key: v for key, v in self.request("info").items() if key != "nodes"})

    @classmethod
    def start(cls, nodes=2, instance_type="m5.large", ssh=False, system=layout.SYSTEMS[0]):
        """Boot a lab that lasts until `close`, or until this process ends."""
        if os.geteuid() != 0:
            raise control.LabError("the lab needs root: use `make integration`, or sudo -E pytest")
        options = [f"--nodes={nodes}", f"--instance-type={instance_type}", f"--os={system}", *["--ssh"] * ssh]
        with tempfile.TemporaryFile("w+") as errors:
            process = subprocess.Popen(
                [layout.LAB / "lab", "run", *options, "--", "sh", "-c", 'echo "$LAB_DIR"; read _'],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
            directory = process.stdout.readline().strip()
            if not directory:
                process.communicate()
                errors.seek(0)
                raise control.LabError(f"the lab did not start:\n{errors.read()}")
        return cls(directory, process)

    @classmethod
    def current(cls):
        """The lab that this process is the controller of."""
        if "LAB_DIR" not in os.environ:
            raise control.LabError("this is not inside a lab: start it with tests/lab/lab run")
        return cls(os.environ["LAB_DIR"])

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.close()

    def close(self):
        process, self._process = self._process, None
        if process:
            # Not a mere end of input: a forked child of ours may hold the pipe open too.
            process.communicate("\n")

    def request(self, verb, /, **options):
        return self._client.call(verb, **options)

    def enter(self, words):
        """nsenter forks, so the death signal is what lets a kill reach the command."""
        spaces = ["--mount", "--uts", "--ipc", "--net", "--pid"]
        nsenter = ["nsenter", f"--target={self._pid}", *spaces]
        return [*nsenter, "setpriv", "--pdeathsig", "KILL", *words]

    def file(self, path):
        """The path by which this process can open a file of the lab's, such as a namespace."""
        return Path(f"/proc/{self._pid}/root{path}")

    def _wrap(self, words):
        settings = [f"{name}={value}" for name, value in self._environment.items()]
        # The caller's own variables are inherited, so that none shows in a failure's message.
        unset = [f"--unset={name}" for name in os.environ if layout.leads_outside(name)]
        return self.enter(["env", f"--chdir={os.getcwd()}", *unset, *settings, *words])

    @property
    def nodes(self):
        """The running nodes, in the order of launch."""
        return [Node(self, facts) for facts in self.request("info")["nodes"].values()]

    def node(self, name="node1"):
        return Node(self, self.request("info")["nodes"][name])

    def launch(self, instance_type=None, *, clone=None, **options):
        """Boot another node. Options: name, os, subnet_id, ssh, credentials, ipv6, disk, files.

        `disk` is a folder that `save_disk` wrote for that system, and `files` has texts to put on it, by path.
        """
        clone = getattr(clone, "name", clone)
        return Node(self, self.request("launch", instance_type=instance_type, clone=clone, **options))

    def create_subnet(self, cidr, zone=layout.ZONE, tags=None, outpost=None, public=False, ipv6_cidr=None):
        options = {"zone": zone, "tags": tags, "outpost": outpost, "public": public, "ipv6_cidr": ipv6_cidr}
        return self.request("create_subnet", cidr=cidr, **options)

    def create_group(self, name: str) -> str:
        """A security group that, as on EC2, lets everything out and nothing in."""
        return self.ec2.create_security_group(GroupName=name, Description=name, VpcId=self.vpc_id)["GroupId"]

    def admit(self, group: str, source: str, protocol: str = "-1", port: int | None = None) -> None:
        """`source` is a group's id, or a CIDR of either family. Without `port`, every port or ICMP type is meant."""
        self.ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[permission(source, protocol, port)])

    def revoke(self, group: str, source: str, protocol: str = "-1", port: int | None = None) -> None:
        self.ec2.revoke_security_group_ingress(GroupId=group, IpPermissions=[permission(source, protocol, port)])

    def set_group_behaviour(self, **choices: str) -> None:
        """Choices: references, unfiltered_on_one_instance. One that is left out returns to its default."""
        self.request("group_behaviour", **choices)

    def set_ipv6_behaviour(self, **choices: str) -> None:
        """Choices: prefix_slot, assign_reply. One that is left out returns to its default."""
        self.request("ipv6_behaviour", **choices)

    def set_address_behaviour(self, **choices: str | float) -> None:
        """The choices are the fields of AddressBehaviour. One that is left out returns to its default."""
        self.request("address_behaviour", **choices)

    @property
    def outside(self) -> Outside:
        return Outside(self)

    def start_nat64(self) -> None:
        """From now on the outside host also answers at layout.OUTSIDE_NAT64_ADDRESS."""
        self.request("nat64")

    def set_link(self, eni_id, present):
        self.request("link", eni=eni_id, state="on" if present else "off")

    @functools.cached_property
    def ec2(self):
        """The test's own boto3 client: neither counted nor subject to faults."""
        return self.client()

    def client(self, caller="test", service="ec2", region=None, config=None):
        def send(headers, body):
            return self.request("send", headers=headers, body=body, caller=caller)

        return clients.client(send, service, region or self.region, config)

    def calls(self, caller=None):
        """A Counter of EC2 actions, so `lab.calls() - earlier` gives the calls in between."""
        return Counter(self.request("calls", caller=getattr(caller, "name", caller)))

    def writes(self, caller=None):
        calls = self.calls(caller)
        return Counter({action: calls[action] for action in calls if action.startswith(WRITES)})

    def call_log(self, caller=None):
        return self.request("log", caller=getattr(caller, "name", caller))

    def reset_calls(self):
        self.request("reset_calls")

    def fault(self, kind, **options):
        if isinstance(options.get("node"), Node):
            options["node"] = options["node"].name
        self.request("fault", kind=kind, **options)

    def use_cold_fill_delays(self, node: Node | None = None, **choices: str | float) -> None:
        """Slow these calls until the faults are cleared, and set the address behaviour with moves of a second."""
        for action, seconds in COLD_FILL_SECONDS.items():
            self.fault("latency", action=action, seconds=seconds, node=node)
        self.set_address_behaviour(move_seconds=1, **choices)

    def clear_faults(self):
        self.request("clear_faults")

    def play(
        self,
        playbook,
        *,
        vars=None,
        limit=None,
        check=False,
        diff=False,
        become=False,
        args=(),
        env=None,
        may_fail=False,
        timeout=900,
    ):
        """Run a playbook's name or path, a list of plays, or a list of tasks.

        `check` is Ansible's check mode. A play that fails is an error unless `may_fail`.
        """
        arguments = [*["--check"] * check, *["--diff"] * diff, *["--become"] * become, *args]
        if limit is not None:
            hosts = limit if isinstance(limit, list | tuple) else [limit]
            arguments.append("--limit=" + ",".join(getattr(host, "name", host) for host in hosts))
        playbook = plays.as_playbook(playbook)
        play = plays.run(self, self.directory, playbook, vars, arguments, env, timeout)
        if not play.ok and not may_fail:
            raise Failure(f"the play exited with {play.returncode}:\n{play.output}")
        return play

    def module(self, host, name, args=None, *, may_fail=False, **options):
        """Run one module on a node or on "localhost", and return its result.

        A bare name is one of the collection's modules. The options are those of `play`.
        """
        name = name if "." in name else f"vpcnet.cni.{name}"
        task = {"name": name, name: args or {}}
        playbook = [{"hosts": getattr(host, "name", host), "gather_facts": False, "tasks": [task]}]
        play = self.play(playbook, may_fail=may_fail, **options)
        if not play.tasks:
            raise Failure(f"{name} did not run:\n{play.output}")
        return play.tasks[-1].result
