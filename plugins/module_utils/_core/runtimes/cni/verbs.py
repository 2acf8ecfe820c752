"""The front door for CNI: it turns each verb of the main plugin into a request to the node, and replies."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ... import messages
from ...datapath.model import GATEWAY
from ...errors import AlreadyAttached, NotAttached, NotReady, VpcnetError
from ...interface_names import FIRST_INTERFACE
from ...ip_addresses import single
from ...kernel import netns
from ...node import dry_start, leases, networks, pool_choice
from ...node.attachments import AttachRequest
from ...node.container_link import Attachment
from ...pool.leases import outlook
from ...pool.model import Owner
from ...pool.settings import Settings
from ...pool.snapshots import take_snapshot
from ...pool.tags import DEFAULT_POOL
from ...ports import reservations
from ...tuning import precedence
from ...tuning.apply import allowlist_file, own_sysctls
from .. import nomad_tasks
from ..plugin_calls import Call
from ..starts import STORE_NOT_READY, Start, Starts
from . import capabilities, protocol, results, workloads
from .protocol import CniError, Code, Request

# How Kubernetes and podman name a container in CNI_ARGS, and how Nomad does.
_NAME = "K8S_POD_NAME"
_OF_A_POD = (workloads.OF_KUBERNETES, _NAME)
_OF_AN_ALLOCATION = (workloads.OF_NOMAD, "NOMAD_JOB_ID", "NOMAD_GROUP_NAME")
_IS_SWITCHED_OFF = "this node's default network is missing or switched off: run the playbook vpcnet.cni.site"


class CniVerbs:
    def __init__(self, starts: Starts) -> None:
        self._starts = starts
        self._attachments = starts.attachments

    def __call__(self, call: Call) -> None:
        request = protocol.parse_request(call.variables, call.config)
        if request.command == "VERSION":
            call.reply(protocol.version_result(request))
        elif request.config.get(dry_start.KEY) is True and request.command in ("ADD", "DEL"):
            self._dry_start(call, request)
        elif request.command == "ADD":
            self._add(call, request)
        else:
            if request.command == "DEL":
                self._attachments.detach(_owner(request))
            elif request.command == "CHECK" and workloads.is_orchestrated(request):
                self._check_workload(request)
            elif request.command == "CHECK":
                self._check(request, _namespace(call, request))
            elif request.command == "GC":
                self._collect(request)
            else:
                self._status(request)
            call.reply()
        if request.command in ("ADD", "DEL", "GC"):
            self._starts.wake()

    def _add(self, call: Call, request: Request) -> None:
        try:
            with self._starts.counted(call.caller) as start:
                namespace = _namespace(call, request)
                wanted = self._admit(start, request)
                if workloads.is_orchestrated(request) and request.ifname == FIRST_INTERFACE:
                    with netns.entered(namespace):
                        wanted = replace(wanted, tuning=own_sysctls.spared(wanted.tuning))
                if wanted.ports:
                    wanted = replace(wanted, port_binder=reservations.runtime_above(call.caller.pid))
                with start.attached(wanted, namespace) as made:
                    call.reply(_result(request, made))
        except AlreadyAttached as error:
            raise CniError(Code.INTERFACE_EXISTS, f"{error}: DEL it first") from None

    def _dry_start(self, call: Call, request: Request) -> None:
        if request.command == "DEL":
            dry_start.disconnect(AttachRequest(_owner(request)))
            call.reply()
            return
        wanted = self._admit(Start(self._starts, call.caller), request)
        node = self._starts.store.update(lambda node: node)  # as a lease would, this needs the store open for writing
        families = self._starts.settings().ip_families
        call.reply(_result(request, dry_start.connect(wanted, _namespace(call, request), node.mtu, families)))

    def _check(self, request: Request, namespace: int) -> None:
        previous = results.previous(request)
        has_gateway_route = any(route.get("dst") == single(GATEWAY) for route in previous["routes"])
        try:
            lease, drift = self._attachments.check(
                self._as_it_runs(request), namespace, has_gateway_route=has_gateway_route
            )
        except NotAttached as error:
            raise CniError(Code.UNKNOWN_CONTAINER, f"{error}: ADD it first") from None
        reported = [ip.get("address") for ip in previous["ips"]]
        if reported:
            lacking = [address for address in lease.addresses if single(address) not in reported]
            drift = [f"prevResult lacks its address {address}" for address in lacking] + drift
        if drift:
            raise CniError(Code.DRIFTED, f"{lease.holder} is not as ADD left it: {'; '.join(drift)}")

    def _check_workload(self, request: Request) -> None:
        """It fails only where a new one would be better off. What it has changed in its namespace is its own affair."""
        try:
            losses = self._attachments.losses(_owner(request))
        except NotAttached as error:
            raise CniError(Code.UNKNOWN_CONTAINER, f"{error}: ADD it first") from None
        if losses:
            raise CniError(Code.DRIFTED, "; ".join(losses))

    def _as_it_runs(self, request: Request) -> AttachRequest:
        """A container keeps its pool, whichever a new one would get."""
        node, settings = self._starts.store.read(), None
        lease = node.lease_of(_owner(request)) if node else None
        with suppress(VpcnetError):
            settings = self._starts.settings()
        pool = node.pool_of(lease.address) if node and lease else ""
        tuning = networks.tuning_of(request.config, settings, pool, request.ifname, _mac(request))
        return AttachRequest(_owner(request), _label(request), tuning)

    def _collect(self, request: Request) -> None:
        valid = request.valid_attachments()
        if self._starts.current() is None:
            return
        dead = []
        for lease in self._attachments.without_link():
            if lease.owner.network == request.network and (lease.owner.name, lease.owner.ifname) not in valid:
                dead.append(lease)
        self._attachments.collect(dead)

    def _status(self, request: Request) -> None:
        """Of the network's own pool, so that no other's trouble counts.

        A network with containers is never reported unavailable, since Kubernetes would evict them.
        """
        named = pool_choice.named_in(request.config)
        in_use = networks.in_use()
        if request.network in in_use or (in_use and not named):
            return
        if precedence.field(request.config, capabilities.SWITCHED_OFF, bool):
            raise CniError(Code.NOT_AVAILABLE, _IS_SWITCHED_OFF)
        try:
            settings = self._starts.settings()
            pool = pool_choice.choose(settings, named)
        except VpcnetError as error:
            raise CniError(Code.NOT_AVAILABLE, str(error)) from None
        node = self._starts.current()
        if node is None:
            raise CniError(Code.NOT_AVAILABLE, STORE_NOT_READY)
        if node.drained:
            raise CniError(Code.NOT_AVAILABLE, outlook.DRAINED)
        snapshot = take_snapshot(node, settings, time.time(), pool)
        if not (snapshot.counts.ready or (node.primary and leases.is_servable(snapshot))):
            raise CniError(Code.NOT_AVAILABLE, str(outlook.refusal(snapshot)))

    def _admit(self, start: Start, request: Request) -> AttachRequest:
        """Refuse an ADD that cannot work before anything is leased."""
        if precedence.field(request.config, capabilities.SWITCHED_OFF, bool):
            raise NotReady(_IS_SWITCHED_OFF)
        start.wait_for_store()
        network = network_for(request, self._starts.settings())
        allowlist_file.enforce(network.tuning.keys)  # the allowlist binds ADD alone
        results.previous(request)
        are_chained = precedence.field(request.config, capabilities.PORTS_ARE_CHAINED, bool)
        return AttachRequest(
            _owner(request),
            _label(request),
            network.tuning,
            chosen=capabilities.chosen_addresses(request),
            ports=() if are_chained and network.pool == DEFAULT_POOL else capabilities.published_ports(request),
            pod_key=_pod_key(request),
            pool=network.pool,
            workload=workloads.id_of(request),
            guard_at_once=bool(precedence.field(request.config, capabilities.GUARD_AT_ONCE, bool)),
        )


def network_for(request: Request, settings: Settings) -> networks.Network:
    workloads.refuse_own_choice(request)
    namespace = workloads.namespace_of(request) if pool_choice.has_namespaces(settings) else None
    if namespace is None:
        nomad_tasks.refuse_podmans(settings, capabilities.arguments(request).get(_NAME, ""))
    return networks.from_config(request.network, request.config, settings, request.ifname, _mac(request), namespace)


def _result(request: Request, made: Attachment) -> dict[str, Any]:
    return results.added(request, made.host_end, made.container_end, made.gateways)


def _owner(request: Request) -> Owner:
    return Owner(request.container_id, request.network, request.ifname)


def _mac(request: Request) -> str:
    own = precedence.field(request.config, "tuning", dict)
    return precedence.mac_of(request.args, strict=own is not None, known=("IP",))


def _label(request: Request) -> str:
    """A Nomad job can give itself a pod's name, so its own comes first."""
    arguments = capabilities.arguments(request)
    for keys in (_OF_AN_ALLOCATION, _OF_A_POD):
        parts = [arguments[key] for key in keys if arguments.get(key)]
        if parts:
            return messages.label("/".join(parts))
    return ""


def _pod_key(request: Request) -> str:
    """Only a container's first interface has one. A container that is no pod goes by its id."""
    if request.ifname != FIRST_INTERFACE:
        return ""
    arguments = capabilities.arguments(request)
    namespace, name = (arguments.get(key, "") for key in _OF_A_POD)
    return f"{namespace}.{name}" if name else str(_owner(request))


def _namespace(call: Call, request: Request) -> int:
    return call.namespace(f"CNI_NETNS {request.netns}")
