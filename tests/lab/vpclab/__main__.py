"""The `lab` command."""

import argparse
import json
import os
import sys
from pathlib import Path

from . import control, launcher, layout

FAULT_OPTIONS = {
    "action": (str, "comma-separated actions; * is a wildcard"),
    "node": (str, "only this caller: a node, or controller"),
    "eni": (str, "only calls on this ENI"),
    "subnet": (str, "only calls in this subnet"),
    "untagged": (str, "only calls on an ENI that is gone, or has none of these comma-separated tag keys"),
    "count": (int, "only this many calls"),
    "skip": (int, "let this many calls pass first"),
    "duration": (float, "only for this many seconds"),
    "probability": (float, "chance for each call"),
    "seed": (int, "seed of that chance"),
    "code": (str, "error: the code"),
    "message": (str, "error: the message"),
    "cause": (str, "error: why IAM says UnauthorizedOperation"),
    "status": (int, "error: the HTTP status"),
    "rate": (float, "throttle: calls a second that pass, for each action"),
    "burst": (float, "throttle: size of the bucket"),
    "seconds": (float, "the delay, or the age of a stale read"),
    "when": (str, "latency, hang: before or after the write"),
}
FAULT_KINDS = "throttle error lost-reply latency hang stale partial stale-metadata slow-detach slow-hotplug"


def parser():
    top = argparse.ArgumentParser(prog="lab", description="A small EC2 on one Linux machine.")
    verbs = top.add_subparsers(dest="verb", required=True, metavar="VERB")

    def verb(name, summary, *positionals):
        added = verbs.add_parser(name, help=summary, argument_default=argparse.SUPPRESS)
        for positional in positionals:
            added.add_argument(positional)
        return added

    run = verb("run", "boot a lab, run COMMAND inside, tear down")
    run.add_argument("--nodes", type=int, default=2, metavar="N")
    run.add_argument("--instance-type", default="m5.large", metavar="TYPE")
    run.add_argument("--os", dest="system", choices=layout.SYSTEMS, default=layout.SYSTEMS[0])
    run.add_argument("--ssh", action="store_true", default=False, help="reach nodes through sshd")
    run.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND")
    verb("exec", "run a command as root on a node", "name").add_argument("command", nargs="...")
    for name, summary in (("calls", "EC2 action -> calls so far"), ("log", "every call in full")):
        verb(name, summary).add_argument("--node", dest="caller", help="a node, or controller")
    verb("info", "the VPC, the subnet and the nodes")
    reboot = verb("reboot", "cut a node's power and boot it again", "name")
    reboot.add_argument("--orderly", action="store_true", help="let a virtual machine shut down instead")
    verb("terminate", "terminate a node's instance", "name")
    credentials = verb("credentials", "switch a node's instance profile", "name")
    credentials.add_argument("state", choices=("on", "off"))
    verb("policy", "hold a node's instance profile to these IAM policies", "name").add_argument(
        "policies", nargs="+", type=_policy, metavar="FILE", help="or off, which allows everything"
    )
    verb("link", "take an attached ENI's link from its node, or give it back", "eni").add_argument(
        "state", choices=("on", "off")
    )
    _launch_options(verb("launch", "start another node"))
    _fault_options(verb("fault", "make calls go wrong"))
    return top


def _policy(path):
    if path == "off":
        return {"Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}}
    try:
        return json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"cannot read {path}: {error}") from None


def _launch_options(launch):
    launch.add_argument("--name")
    launch.add_argument("--instance-type", metavar="TYPE")
    launch.add_argument("--os", choices=layout.SYSTEMS, help="by default, that of `lab run`")
    launch.add_argument("--subnet", dest="subnet_id", metavar="ID")
    launch.add_argument("--clone", metavar="NODE", help="start from a copy of this node's disk")
    launch.add_argument("--ssh", action="store_true")
    launch.add_argument("--no-ipv6", dest="ipv6", action="store_false", help="give it no IPv6 address of its own")
    launch.add_argument("--no-credentials", dest="credentials", action="store_false")


def _fault_options(fault):
    fault.add_argument("kind", choices=(*FAULT_KINDS.split(), "clear"))
    for name, (kind, summary) in FAULT_OPTIONS.items():
        fault.add_argument(f"--{name}", type=kind, help=summary)
    fault.add_argument("--drop", action="store_true", help="lost-reply: drop the connection")
    fault.add_argument("--omit", action="append", help="partial: an ENI id, address or prefix")


def main():
    top = parser()
    options = vars(top.parse_args())
    verb = options.pop("verb")
    if verb in ("run", "exec"):
        command = options.pop("command", [])
        command = command[1:] if command[:1] == ["--"] else command
        if not command:
            top.error(f"{verb} needs a command")
    if verb == "run":
        if options["nodes"] < 0:
            top.error("--nodes cannot be negative")
        return launcher.run(options, command)
    if "LAB_DIR" not in os.environ or verb == "exec":
        return f"lab: '{verb}' works only inside a lab. Start one with: lab run -- bash"
    if options.get("kind") == "clear":
        verb, options = "clear_faults", {}
    try:
        result = control.Client(os.environ["LAB_DIR"]).call(verb, **options)
    except control.LabError as error:
        return f"lab: {error}"
    if result is not None:
        print(json.dumps(result, indent=2, sort_keys=True))
    return 0


sys.exit(main())
