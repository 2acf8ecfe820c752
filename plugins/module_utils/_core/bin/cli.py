"""The vpcnet command."""

from __future__ import annotations

import argparse
import csv
import json
import logging
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import VpcnetError
from ..node import status
from ..node.session import Session
from ..version import VERSION
from . import status_text


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    logging.getLogger("vpcnet").setLevel(logging.INFO)
    warnings.filterwarnings("ignore", message="Boto3 will no longer support Python")
    try:
        return int(arguments.run(arguments) or 0)
    except PermissionError as error:
        sys.stderr.write(f"vpcnet: {error}: run this as root\n")
    except VpcnetError as error:
        sys.stderr.write(f"vpcnet: {error}\n")
    except (KeyboardInterrupt, BrokenPipeError):
        return 128 + signal.SIGINT
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vpcnet", description="This node's pool of VPC addresses.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: Callable[[argparse.Namespace], int | None], **described: Any
    ) -> argparse.ArgumentParser:
        found = commands.add_parser(name, description=described.get("help"), **described)
        found.set_defaults(run=run)
        return found

    command("status", _status, help="show ENIs, leases and counts").add_argument("--json", action="store_true")
    draining = command("drain", _drain, help="return all that is not leased, and stay so until undrained")
    draining.add_argument("--wait", action="store_true", help="also wait for cooling addresses to go back")
    undraining = command("undrain", _undrain, help="fill the pool again")
    ready = command("wait-ready", _wait_ready, help="wait until a container could start")
    pods = command("max-pods", _max_pods, help="print a value for kubelet's maxPods")
    pods.add_argument("--host-network-pods", type=_count, default=2, metavar="N", help="need no address (default: 2)")
    pods.add_argument("--limit", type=_count, metavar="N", help="print at most this")
    for each in (draining, undraining, ready, pods):
        each.add_argument("--timeout", type=_count, default=300, metavar="SECONDS", help="default: 300")
    command("history", _history, help="print recent leases as a trace for pool_simulate")
    command("version", lambda arguments: _say(f"{VERSION}\n"), help="print the version")
    # These three are for systemd and the agent.
    command("agent", _agent)
    command("reconcile", _reconcile)
    command("tune", _tune).add_argument("--watch", action="store_true", help=argparse.SUPPRESS)
    return parser


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _say(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()


def _status(arguments: argparse.Namespace) -> None:
    found = status.read()
    _say(json.dumps(found, indent=2) + "\n" if arguments.json else status_text.status(found))


def _drain(arguments: argparse.Namespace) -> None:
    from ..node import drain

    drain.drain(arguments.timeout, until_cooled=arguments.wait)
    _say(status_text.status(status.read()))


def _undrain(arguments: argparse.Namespace) -> None:
    from ..node import drain

    drain.undrain(arguments.timeout)


def _wait_ready(arguments: argparse.Namespace) -> None:
    status.wait_for(status.why_no_start, arguments.timeout)


def _max_pods(arguments: argparse.Namespace) -> None:
    status.wait_for(status.why_no_capacity, arguments.timeout)
    found = status.read()
    named = sum(lease["kind"] == "named" for lease in found["leases"])
    pods = found["counts"]["capacity"] - named + arguments.host_network_pods
    _say(f"{pods if arguments.limit is None else min(pods, arguments.limit)}\n")


def _history(arguments: argparse.Namespace) -> None:
    session = Session()
    session.settings()  # refuses a node that has no pool
    pool = session.preview()
    ended = [(start, f"{end:.3f}") for start, end in session.history()]
    rows = sorted([*ended, *((lease.since, "") for lease in pool.leases.values())])
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows(
        [("node", "start", "end"), *((pool.identity.instance_id, f"{start:.3f}", end) for start, end in rows)]
    )


def _agent(arguments: argparse.Namespace) -> int:
    from ..agent.daemon import Daemon

    return Daemon().run()


def _reconcile(arguments: argparse.Namespace) -> int:
    from ..agent import worker

    return worker.main()


def _tune(arguments: argparse.Namespace) -> None:
    from ..agent import systemd
    from ..tuning.apply import host_tuning, watch

    if arguments.watch:
        systemd.log_to_journal()
        watch.run(Session(), lambda: systemd.notify("READY=1"))
    else:
        host_tuning.apply_stored(Session())
