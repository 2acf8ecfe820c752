"""The vpcnet command."""

from __future__ import annotations

import argparse
import csv
import json
import logging
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from ..ec2 import environment
from ..errors import VpcnetError
from ..node import status
from ..node.session import Session
from ..pool.option_types import parse_address
from ..pool.tags import DEFAULT_POOL
from ..terminal import wrapped
from ..version import VERSION
from . import status_text


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    if arguments.run in (_agent, _reconcile, _power_off, _tune):  # These write to the journal, not to a person.
        logging.getLogger("vpcnet").setLevel(logging.INFO)
    environment.adopt(environment.of_agent(), credentials=True)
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

    showing = command("status", _status, help="show ENIs, leases and counts")
    doctor = command("doctor", _doctor, help="check this node, or follow one container's path")
    doctor.add_argument(
        "container", nargs="?", metavar="ADDRESS_OR_NAME", help="the container or named lease to follow"
    )
    who = command("who", _who, help="say who has an address, or had it at a time")
    who.add_argument("address", metavar="ADDRESS")
    who.add_argument("--at", metavar="TIME", help="seconds since 1970, or ISO 8601 (in UTC unless it names a zone)")
    for each in (showing, doctor, who):
        each.add_argument("--json", action="store_true", help="print JSON")
    draining = command("drain", _drain, help="return all that is not leased, and stay so until undrained")
    draining.add_argument("--wait", action="store_true", help="also wait for cooling addresses to go back")
    undraining = command("undrain", _undrain, help="fill the pool again")
    reclaiming = command("reclaim", _reclaim, help="let the next start take a reserved address back from another node")
    reclaiming.add_argument("address", metavar="ADDRESS")
    ready = command("wait-ready", _wait_ready, help="wait until a container could start")
    pods = command("max-pods", _max_pods, help="print a value for kubelet's maxPods")
    usual = status.HOST_NETWORK_PODS
    pods.add_argument(
        "--host-network-pods", type=_count, default=usual, metavar="N", help=f"need no address (default: {usual})"
    )
    pods.add_argument("--limit", type=_count, metavar="N", help="print at most this")
    for each in (ready, pods):
        each.add_argument("--pool", default=DEFAULT_POOL, metavar="NAME", help="of this pool, and not the default one")
    for each in (draining, undraining, ready, pods):
        each.add_argument("--timeout", type=_count, default=300, metavar="SECONDS", help="default: 300")
    past = command("history", _history, help="print recent leases as a trace for pool_simulate")
    past.add_argument("--names", action="store_true", help="add each lease's address and name as further columns")
    past.add_argument("--pool", metavar="NAME", help="print only the leases of this pool")
    command("version", lambda arguments: _say([VERSION]), help="print the version")
    # These are for systemd and the agent.
    command("agent", _agent)
    command("reconcile", _reconcile)
    command("power-off", _power_off).add_argument("--reboot", action="store_true", help=argparse.SUPPRESS)
    command("restore-networks", _restore_networks)
    command("tune", _tune).add_argument("--watch", action="store_true", help=argparse.SUPPRESS)
    return parser


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _say(lines: Iterable[str]) -> None:
    sys.stdout.write("".join(f"{line}\n" for line in lines))
    sys.stdout.flush()


def _show(arguments: argparse.Namespace, found: dict[str, Any], as_text: Callable[[dict[str, Any]], list[str]]) -> None:
    _say([json.dumps(found, indent=2)] if arguments.json else as_text(found))


def _status(arguments: argparse.Namespace) -> None:
    _show(arguments, status.read(), status_text.status)


def _doctor(arguments: argparse.Namespace) -> int:
    from ..audit.doctor import diagnosis, text

    found = diagnosis.of_node() if arguments.container is None else diagnosis.of_container(arguments.container)
    _show(arguments, found, text.render)
    return int(not found["passed"])


def _who(arguments: argparse.Namespace) -> int:
    from ..node import history
    from . import who_text

    at = None if arguments.at is None else who_text.parse_time(arguments.at)
    found = history.who(parse_address("ADDRESS", arguments.address), at)
    _show(arguments, found, who_text.who)
    return int(not found["holders"] and found["state"] not in ("node", "eni"))


def _drain(arguments: argparse.Namespace) -> None:
    from ..node import drain

    drain.drain(arguments.timeout, lambda step: _say(wrapped(step)), until_cooled=arguments.wait)
    _say(["", *status_text.status(status.read())])


def _undrain(arguments: argparse.Namespace) -> None:
    from ..node import drain

    drain.undrain(arguments.timeout)


def _reclaim(arguments: argparse.Namespace) -> None:
    from ..node import reserved_addresses

    address = parse_address("ADDRESS", arguments.address)
    reserved_addresses.allow_reclaim(address)
    _say([f"The next start on this node may take {address} from another node."])


def _wait_ready(arguments: argparse.Namespace) -> None:
    from ..runtimes import record
    from ..runtimes.docker import networks as docker

    status.wait_for(status.why_no_start, arguments.timeout, arguments.pool)
    with suppress(VpcnetError):  # the agent does this too, a moment after Docker's start, and logs a failure
        docker.create_missing(lambda: record.read().docker)


def _max_pods(arguments: argparse.Namespace) -> None:
    snapshot = status.wait_for(status.why_no_capacity, arguments.timeout, arguments.pool)
    pods = status.max_pods(snapshot, arguments.host_network_pods)
    _say([str(pods if arguments.limit is None else min(pods, arguments.limit))])


def _history(arguments: argparse.Namespace) -> None:
    from ..node import history

    node, tenures = history.tenures(Session(), arguments.pool)
    columns = ["node", "start", "end"]
    if arguments.names:
        columns += ["address", "name"]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    for each in tenures:
        address = name = ""
        if each.lease:
            address, name = " ".join(each.lease.addresses), each.lease.name
        if name.startswith(("=", "+", "-", "@")):  # a spreadsheet would run it
            name = f"'{name}"
        end = "" if each.ended is None else f"{each.ended:.3f}"
        writer.writerow((node.identity.instance_id, f"{each.started:.3f}", end, address, name)[: len(columns)])


def _agent(arguments: argparse.Namespace) -> int:
    from ..agent.daemon import Daemon

    return Daemon().run()


def _reconcile(arguments: argparse.Namespace) -> int:
    from ..agent import worker

    return worker.main()


def _power_off(arguments: argparse.Namespace) -> None:
    from ..eni import power_off

    power_off.give_back(reboots=arguments.reboot)


def _restore_networks(arguments: argparse.Namespace) -> None:
    from ..install.runtimes import restore

    restore.put_back()


def _tune(arguments: argparse.Namespace) -> None:
    from ..agent import systemd
    from ..tuning.apply import host_tuning, watch

    if arguments.watch:
        systemd.log_to_journal()
        watch.run(Session(), lambda: systemd.notify("READY=1"))
    else:
        host_tuning.apply_stored(Session())
