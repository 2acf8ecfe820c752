"""The steps of the roles that install, as plans. A plan only reads, so it can be made before its step is due."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from .._core import paths
from .._core.audit import preflight
from .._core.aws_node import record
from .._core.changes import Change, RunResult
from .._core.install import agent_units, entry_points, host, integrity, ownership, releases, tuning_units
from .._core.install.cni import declared
from .._core.install.upgrade import due
from .._core.node.session import Session
from .._core.pool import settings
from .._core.tuning.apply import foresight, host_tuning
from .._core.tuning.host import parse as parse_host_tuning
from . import install


def _identity(module: AnsibleModule) -> RunResult:
    given = module.params
    pool = settings.parse(json.loads(given["pool"]))
    result = RunResult() if given["image"] else preflight.instance(needs_credentials=given["needs_credentials"])
    if given["ipv6"] and not given["image"]:
        preflight.ipv6(pool)
    result.values["pool_changes"] = preflight.pool_changes(pool, _agent_texts(module))
    for role in given["roles"]:
        _foresee(module, role, pool, pool_changes=result.values["pool_changes"])
    return result


def _foresee(module: AnsibleModule, role: str, pool: settings.Settings, *, pool_changes: bool) -> None:
    """Raises for what that role would refuse."""
    given = module.params
    if role == "runtime":
        preflight.folder(paths.HOME, "the code")
        preflight.folder(Path(given["cni_bin_dir"]), "vpcnet_cni_bin_dir")
        _entry_points(module)
    elif role == "host":
        _managers(module)
    elif role == "agent":
        preflight.folder(paths.CONFIG_DIR, "the settings")
        if given["metrics_textfile"]:
            preflight.file(Path(given["metrics_textfile"]), "vpcnet_metrics_textfile")
        _agent_units(module)
    elif role == "tuning":
        wanted = parse_host_tuning(given["host_tuning"])
        foresight.refuse(wanted, foresight.ComingPool(Session(), pool.ipv6), enis_may_come=pool_changes)
        tuning_units.plan(install.runner(module), wanted)
    elif role == "cni":
        preflight.folder(Path(given["cni_conf_dir"]), "vpcnet_cni_conf_dir")


def _preflight(module: AnsibleModule) -> RunResult:
    result = _identity(module)
    record.refuse_if_leaving()
    # The role cni makes this plan again, and gives its warnings. Its libraries may not be there yet.
    _plan_networks(module, early=True, strict=not module.params["image"], mtu=module.params["mtu"])
    return result


def _code(module: AnsibleModule) -> RunResult:
    """It only tells the action which archives to send. The module _release or _upgrade installs them."""
    needs = releases.needs(_release(module))
    is_upgrade = due.is_due()
    if not (needs or is_upgrade):
        return RunResult(afterwards=releases.prune)
    change = Change(due.IN_WORDS if is_upgrade else releases.installation_in_words(needs))
    return RunResult([change], values={"needs": needs or ["core"], "is_upgrade": is_upgrade, **integrity.platform()})


def _entry_points(module: AnsibleModule) -> RunResult:
    given = module.params
    changes, programs = entry_points.plan(releases.interpreter(), given["client"], Path(given["cni_bin_dir"]))
    return RunResult(changes, afterwards=partial(ownership.adopt, *programs))


def _managers(module: AnsibleModule) -> RunResult:
    plan, restart_due = host.prepare(install.runner(module))
    allowed = module.params["allow_restart"]
    if restart_due and not allowed:
        plan.warnings.append(host.RESTART_ADVICE)
    plan.values = {"restart_networkd": restart_due and allowed, "has_nft": host.has_nft()}
    return plan


def _note_nftables(module: AnsibleModule) -> RunResult:
    return RunResult(host.note_nftables_install())


def _agent_units(module: AnsibleModule) -> RunResult:
    texts = _agent_texts(module)
    plan = agent_units.install(install.runner(module), texts)
    values = {"new_socket": plan.new_socket, "new_service": plan.new_service}
    return RunResult(plan.changes, values=values, afterwards=partial(agent_units.record, texts))


def _agent_start(module: AnsibleModule) -> RunResult:
    given = module.params
    code_is_predicted = module.check_mode and bool(releases.needs(_release(module)))
    changes = agent_units.restart(
        install.runner(module),
        _agent_texts(module),
        start=given["agent_start"],
        outdated=given["new_service"] or code_is_predicted,
        new_socket=given["new_socket"],
    )
    return RunResult(changes, afterwards=releases.prune)


def _tune(module: AnsibleModule) -> RunResult:
    wanted = parse_host_tuning(module.params["host_tuning"])
    warnings = host_tuning.left_as_they_are(wanted, Session())
    changes = [difference.as_change() for difference in host_tuning.converge(wanted, Session(), check=True)]
    # The settings are made all or none, so they are no changes that could be applied one by one.
    return RunResult(changes, warnings, afterwards=partial(host_tuning.converge, wanted, Session(), check=False))


def _store_tuning(module: AnsibleModule) -> RunResult:
    wanted, runner = parse_host_tuning(module.params["host_tuning"]), install.runner(module)
    changes = tuning_units.plan(runner, wanted)
    changes += tuning_units.restart(runner, wanted, outdated=bool(changes))

    def catch_up() -> None:
        """Between the two steps, the agent may have tuned a new ENI with the old settings."""
        host_tuning.converge(wanted, Session(), check=False)
        releases.prune()

    return RunResult(changes, afterwards=catch_up if changes else None)


def _plan_networks(
    module: AnsibleModule, *, early: bool = False, strict: bool = False, mtu: int | None = None
) -> RunResult:
    given = module.params
    networks = declared.with_lingering(declared.from_variables(record.for_this_node(given)))
    planned = preflight.networks(
        install.runner(module),
        networks,
        check=module.check_mode,
        open_firewall=given["open_firewall"],
        prove_start=given["prove_start"],
        early=early,
        strict=strict,
        mtu=mtu,
    )
    planned.afterwards = partial(declared.record, networks)
    return planned


def _allow(module: AnsibleModule) -> RunResult:
    networks = declared.from_variables(record.for_this_node(module.params))
    return declared.plan_allowing(networks, check=module.check_mode)


def _release(module: AnsibleModule) -> releases.Release:
    return releases.Release(module.params["core"], module.params["libraries"], releases.interpreter())


def _agent_texts(module: AnsibleModule) -> agent_units.Texts:
    given = module.params
    return agent_units.render(json.loads(given["agent_environment"] or "{}"), given["metrics_textfile"])


PLANS: dict[str, Callable[[AnsibleModule], RunResult]] = {
    "identity": _identity,
    "preflight": _preflight,
    "code": _code,
    "entry_points": _entry_points,
    "managers": _managers,
    "note_nftables": _note_nftables,
    "agent_units": _agent_units,
    "agent_start": _agent_start,
    "allow": _allow,
    "tune": _tune,
    "store_tuning": _store_tuning,
    "networks": _plan_networks,
}
