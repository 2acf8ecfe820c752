"""Options and results of the pool's modules."""

from __future__ import annotations

import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from .._core import paths
from .._core.ec2 import calls, metadata
from .._core.ec2.client import Client
from .._core.errors import MissingLibrary
from .._core.node import aws_node, configure, exchange, session
from .._core.node.configure import Account, PoolRequest
from .._core.node.reconciler import Perform, Reconciler
from .._core.node.repair import Datapath
from .._core.pool import settings
from .._core.pool.model import Identity, Job
from .._core.store.database import Store
from . import aws
from .boundary import Result

_NUMBERS = (
    *settings.TARGETS,
    "max_idle_addresses",
    "max_deviation",
    "release_delay",
    "cooldown",
    "max_eni",
    "max_addresses",
    "mtu",
)

# No defaults here: Settings has them, and an option that is left out must stay visible as that.
SETTINGS: dict[str, dict[str, Any]] = {
    "mode": {"type": "str", "choices": list(settings.MODES)},
    "selection": {"type": "str", "choices": list(settings.SELECTIONS)},
    "policy": {"type": "str", "choices": list(settings.POLICIES)},
    "refill": {"type": "str", "choices": list(settings.REFILLS)},
    **{name: {"type": "int"} for name in _NUMBERS},
    **{
        name: {"type": "list", "elements": "str"}
        for name in ("exclude_addresses", "adopt_addresses", "security_groups", "snat_exclude_cidrs")
    },
    **{
        name: {"type": "bool"}
        for name in ("use_primary_eni", "prefix_fallback", "snat", "source_guard", "metadata_guard")
    },
    **{name: {"type": "str"} for name in ("fleet", "metrics_textfile", "metrics_listen")},
    "subnets": {"type": "list", "elements": "raw"},
    "tags": {"type": "dict"},
}
WARM_POOL: dict[str, dict[str, Any]] = {
    **SETTINGS,
    **aws.ARGUMENTS,
    "state": {"type": "str", "choices": ["present", "drained"]},
    "reconcile": {"type": "bool", "default": True},
    "wait_timeout": {"type": "int", "default": 180},
    "instance_id": {"type": "str"},
    "_exchange": {"type": "str"},
}


def performer(params: Mapping[str, Any], stored: settings.Settings, identity: Identity) -> Perform:
    return partial(calls.perform, Client(aws.connection(params).on_node(stored, identity)))


def warm_pool(module: AnsibleModule) -> Result:
    params = module.params
    aws.connection(params)
    wanted = configure.declare({name: params[name] for name in settings.OPTIONS}, params["state"])
    if not params["reconcile"]:
        return result(configure.store_only(wanted, check=module.check_mode))
    aws_node.refuse_if_running()
    try:
        return _reconcile(module, wanted, metadata.identify())
    except MissingLibrary as error:
        if not module.check_mode:
            raise
        account = configure.store_only(wanted, check=True)
        account.warnings.append(f"what the pool would ask of EC2 cannot be computed yet: {error}")
        return result(account)


def result(account: Account) -> Result:
    found = {"changed": bool(account.steps), "steps": account.steps, "warnings": account.warnings}
    diff = {"before": account.before, "after": account.after}
    return {**found, "diff": diff, **({"pool": account.pool} if account.pool else {})}


def _reconcile(module: AnsibleModule, wanted: PoolRequest, identity: Identity) -> Result:
    deadline = time.monotonic() + module.params["wait_timeout"]
    if wanted.settings.refill == "controller":
        return _with_controller(module, wanted, identity, deadline)
    perform = performer(module.params, wanted.settings, identity)
    if module.check_mode:
        answers = configure.answer(configure.first_reads(wanted, identity), perform, deadline)
        return result(configure.predict(wanted, identity, answers))
    store = Store(paths.STORE)
    with session.reconcile_lock():
        answers = configure.answer(configure.first_reads(wanted, identity), perform, deadline)
        account = configure.begin(store, wanted, identity, answers)
        reconciler = Reconciler(store, wanted.settings, Datapath(store), account.steps)
        reconciler.settle(perform, deadline)
        configure.conclude(account, store.update(lambda pool: pool), wanted.settings)
    if module.params["access_key"] and not (wanted.settings.profile or metadata.has_instance_profile()):
        account.warnings.append("access_key is not stored, and the agent needs credentials: attach an instance profile")
    return result(account)


def _with_controller(module: AnsibleModule, wanted: PoolRequest, identity: Identity, deadline: float) -> Result:
    """One turn of the exchange: the action plugin makes the calls named under `_exchange` and brings their outcomes."""
    if not module.params["_exchange"]:
        reads = configure.first_reads(wanted, identity)
        return {"_exchange": exchange.CODEC.dumps(reads)}
    brought = exchange.CODEC.loads(module.params["_exchange"])
    if module.check_mode:
        return result(configure.predict(wanted, identity, brought))
    store = Store(paths.STORE)
    with session.reconcile_lock():
        continuing = isinstance(brought[0], Job)
        account = Account({}, {}) if continuing else configure.begin(store, wanted, identity, brought)
        reconciler = Reconciler(store, wanted.settings, Datapath(store), account.steps)
        if continuing:
            reconciler.record(*brought)
        job = reconciler.next_job(deadline, remote=True)
        configure.conclude(account, store.update(lambda pool: pool), wanted.settings)
    return {**result(account), **({"_exchange": exchange.CODEC.dumps(job)} if job else {})}
