"""Refuse a host on which the roles would leave containers unable to start, before any of them has changed it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..changes import RunResult
from ..ec2 import metadata
from ..errors import InvalidInput, KernelError, VpcnetError
from ..install import agent_units, credentials, operations, systemctl
from ..install.cni import declared
from ..install.cni.declared import Networks
from ..install.operations import RunCommand
from ..node import aws_node, ipv6_support
from ..node.session import Session
from ..pool.settings import Settings
from . import rules
from .collect import host
from .symptoms import Symptom

_NO_CREDENTIALS = (
    "this node has no AWS credentials, so its agent cannot refill the pool: attach an instance profile, "
    "or set vpcnet_refill to controller"
)
_FROM_AWS_NODE = (
    "aws-node is running on this node and would lease the same addresses, so the pool cannot be installed beside it. "
    f"{aws_node.HOW_TO_STOP} Then run vpcnet.cni.takeover, which keeps the pods running"
)


def instance(*, needs_credentials: bool) -> RunResult:
    """The values say who the instance is."""
    identity = metadata.identify()
    if not systemctl.is_running():
        raise VpcnetError("systemd is not running on this host, and the agent needs it: use a system that has it")
    _refuse_aws_node()
    if needs_credentials and not _has_credentials():
        raise VpcnetError(_NO_CREDENTIALS)
    refuse(list(host.disk()))
    facts = {name: getattr(identity, name) for name in ("instance_id", "instance_type", "account", "region", "zone")}
    return RunResult(values={**facts, "public_address": metadata.public_address()})


def ipv6(settings: Settings) -> None:
    """As far as the host and its metadata service can tell. The role pool asks EC2 about the rest."""
    mac = metadata.primary_mac()
    ipv6_support.check_host(settings, mac)
    subnet_id, has_ipv6 = metadata.subnet_of(mac)
    if not has_ipv6:
        ipv6_support.check_without_own_subnet(subnet_id, settings)


def pool_changes(wanted: Settings, agent: agent_units.Texts) -> bool:
    """Whether the play brings other settings than the node has, or another environment for its calls to EC2."""
    with suppress(VpcnetError):
        environment = operations.text_of(agent_units.ENVIRONMENT) or ""
        return (Session().stored_settings(), environment) != (wanted, agent.environment)
    return True


def folder(path: Path, purpose: str) -> None:
    """Raises unless it is a folder that can be written to, or one can be made there."""
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise InvalidInput(f"{nearest} is not a folder, and {path} is needed for {purpose}: move it away")
    if os.statvfs(nearest).f_flag & os.ST_RDONLY:
        raise InvalidInput(f"{nearest} is read-only, and {path} is needed for {purpose}: mount it for writing")


def file(path: Path, purpose: str) -> None:
    if path.is_dir():
        raise InvalidInput(f"{path} is a folder, and {purpose} must name a file")
    folder(path.parent, purpose)


def networks(
    run: RunCommand,
    wanted: Networks,
    *,
    check: bool,
    open_firewall: bool,
    prove_start: bool,
    early: bool = False,
    strict: bool = False,
    mtu: int | None = None,
) -> RunResult:
    """The plan for the role cni, unless it is refused. `early`, `strict` and `mtu` are as for plan_all().

    Containers are not moved onto our network behind a firewall that drops their traffic. Once they are on it, the roles
    may go on mending other things, and the proof at the end fails.
    """
    default = wanted.default
    is_switch = default.state == "present" and not default.active_path.exists()
    if is_switch:
        _refuse_aws_node()
    planned = declared.plan_all(run, wanted, check=check, early=early, strict=strict, mtu=mtu)
    if is_switch and prove_start:
        planned.warnings += refuse(closed_firewalls(open_firewall=open_firewall, once_opened=True))
    return planned


def closed_firewalls(*, open_firewall: bool, once_opened: bool) -> list[Symptom]:
    """Those that would drop a new container's traffic. A rule against one that is running is the audit's matter."""
    if not systemctl.is_running():  # in a chroot, the firewall is the image builder's
        return []
    node = None
    with suppress(VpcnetError):  # the roles mend a store that cannot be read
        node = Session().peek()
    if node:
        node = replace(node, blocks={cidr: block for cidr, block in node.blocks.items() if not node.is_leased(block)})
    try:
        return host.firewalls(node, open_firewall=open_firewall, once_opened=once_opened)
    except KernelError as error:
        return [Symptom(rules.CHECK_FAILED, "firewall", "readable", str(error))]


def refuse(symptoms: Sequence[Symptom]) -> list[str]:
    """Raise for those that are errors, in the words of the audit. The others are returned, as warnings."""
    errors = [each for each in symptoms if each.effective_severity == "error"]
    if errors:
        raise VpcnetError(" ".join(f"{each.sentence} {each.effective_remedy}" for each in errors))
    return [f"{each.sentence} {each.remedy}".strip() for each in symptoms]


def _has_credentials() -> bool:
    return credentials.are_configured(os.environ) or metadata.has_instance_profile()


def _refuse_aws_node() -> None:
    if any(host.beside_aws_node()):
        raise VpcnetError(_FROM_AWS_NODE)
