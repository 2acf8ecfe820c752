"""The front door for Docker: it turns each call to its network and IPAM drivers into a request to the node.

No call identifies the container. An address is first leased to a reservation of our own making, and then to the
endpoint that Docker brings it to.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from ...datapath.model import GATEWAY
from ...errors import InvalidInput, NotAttached, NotReady, VpcnetError
from ...ip_addresses import IPV4
from ...node import host_firewall, networks, pool_choice
from ...node.attachments import AttachRequest
from ...pool.model import ANY_ETH, Lease, Owner
from .. import record
from ..starts import STORE_NOT_READY, Start, Starts
from . import (
    choices,
    engine,
    forward_policy,
    joining,
    names,
    nomad_tasks,
    ports,
    protocol,
    pruning,
    reserved,
    users_pools,
)
from . import networks as in_docker
from .askers import Askers
from .calls import Call
from .releases import Releases
from .tuning import Tuner

_RESERVATION = "docker-reservation-"


class DockerVerbs:
    def __init__(self, starts: Starts) -> None:
        self.deleted_networks = 0
        self._starts = starts
        self._attachments = starts.attachments
        self._askers = Askers()
        self._users_pools = users_pools.UsersPools()
        self._isolated_for = 0  # the id of Docker's process
        self._has_checked_drivers = False
        self._releases = Releases()
        self._tuner = Tuner()
        self._attachments.on_release += [self._releases.expect, self._tuner.forget]

    def __call__(self, call: Call) -> None:
        request = protocol.parse_request(call.method, call.body, GATEWAY)
        if isinstance(request, protocol.Answered):
            if call.method == protocol.ACTIVATE:
                self._greet()
            call.reply(request.answer)
        elif isinstance(request, protocol.RequestPool):
            self._has_checked_drivers = False
            call.reply(self._new_pool(request))
        elif isinstance(request, protocol.RequestAddress):
            self._reserve(call, request)
        elif isinstance(request, protocol.CreateEndpoint):
            self._create(call, request)
        elif isinstance(request, protocol.Join):
            self._join(call, request)
        elif isinstance(request, protocol.EndpointInfo):
            self._tuner.catch_up(request.endpoint)
            call.reply(protocol.NO_INFO)
        else:
            if isinstance(request, protocol.PublishPorts):
                self._publish(request)
            elif isinstance(request, protocol.CreateNetwork):
                self._require(request.pool)
                self._users_pools.note(request)
                in_docker.note(request.network)
            elif isinstance(request, protocol.ReleasePool):
                users_pools.forget(request.of_user)
            elif isinstance(request, protocol.DeleteNetwork):
                in_docker.forget(request.network)
                pruning.hold_up(request.network)
                self.deleted_networks += 1
            elif isinstance(request, protocol.DeleteEndpoint):
                self._end(self._lease_of(request.endpoint))
            elif not self._releases.take(request.address):
                self._end(self._reservation_of(request.address))
                self._releases.take(request.address)  # that of the lease which it has just ended
            call.reply({})

    def _new_pool(self, request: protocol.RequestPool) -> dict[str, Any]:
        self._require(request.pool)
        if request.network == protocol.USERS_POOL and self._has_named_pools():
            pool_id, gateway = self._users_pools.offer(request.pool)
            return protocol.pool_result(str(pool_id), gateway)
        return protocol.pool_result(request.network, GATEWAY)

    def _require(self, pool: str) -> None:
        if pool:
            pool_choice.choose(self._starts.settings(), pool)

    def _has_named_pools(self) -> bool:
        with suppress(VpcnetError):  # a network can be made before the node has settings
            return bool(self._starts.settings().named_pools)
        return False

    def _greet(self) -> None:
        """A daemon that has a network of ours calls this before it starts any container."""
        with suppress(VpcnetError):  # the agent's watch tries again, and reports it
            forward_policy.settle(self._starts.current(), open_firewall=self._starts.settings().open_firewall)

    def _isolate_bridges(self) -> None:
        """A daemon that has just started has new chains, and its first containers would outrun the agent's watch."""
        pid = engine.running_pid()
        if pid != self._isolated_for:
            with suppress(VpcnetError):  # the watch tries again, and reports it
                host_firewall.mend_rules(self._starts.current(), lambda: self._starts.settings().open_firewall)
            self._isolated_for = pid

    def _check_drivers(self) -> None:
        """Under another network driver an address would have no link to keep it, and would be given out again."""
        if self._has_checked_drivers:
            return
        try:
            listed = in_docker.of_users()
        except VpcnetError:  # the next call asks again
            return
        for each in listed:
            if each.driver != protocol.DRIVER:
                raise InvalidInput(
                    f"Docker's network {each.name} has the IPAM driver {protocol.DRIVER}, which works only with the "
                    f"network driver {protocol.DRIVER}: remove that network"
                )
        self._has_checked_drivers = True

    def _reserve(self, call: Call, request: protocol.RequestAddress) -> None:
        with self._starts.counted(call.caller) as start:
            start.wait_for_store()
            name = request.network
            if name == protocol.USERS_POOL:
                self._check_drivers()
                name = _default_network()
            owner = Owner(_RESERVATION + os.urandom(6).hex(), name, ANY_ETH)
            settings = self._starts.settings()
            network = networks.from_registry(name, settings, pool=users_pools.pool_for(request.of_user))
            chosen = (request.address,) if request.address else ()
            if not chosen:
                choices.learn_of_new(self._starts.store)
            elif not request.container:
                reserved.refuse_unless_owner_asks(settings, request.address)
            wanted = AttachRequest(
                owner,
                request.container,
                tuning=network.tuning,
                chosen=chosen,
                predecessors=() if chosen or request.container else self._predecessors(request.network),
                only_reserved=True,
                runtime_moves_link=True,
                pool=network.pool,
                is_restored=reserved.is_restoring(settings, request.address, request.container),
            )
            with self._attachments.attempt(wanted) as attempt:
                call.reply(protocol.address_result(start.reserve(attempt).addresses))

    def _create(self, call: Call, request: protocol.CreateEndpoint) -> None:
        self._isolate_bridges()
        if request.address:  # the start was counted when that was reserved
            self._connect(call, Start(self._starts, call.caller), request)
        else:
            with self._starts.counted(call.caller) as start:
                self._connect(call, start, request)
        self._starts.wake()

    def _connect(self, call: Call, start: Start, request: protocol.CreateEndpoint) -> None:
        start.wait_for_store()
        nomad_tasks.refuse_if_one_starts(self._starts.settings())
        held = self._reservation_of(request.address)
        if request.address and held is None:
            raise NotReady(f"{request.address} is no longer reserved for this container: start it again")
        name = held.owner.network if held else _default_network()
        if self._lease_of(request.endpoint):
            raise InvalidInput(f"the endpoint {request.endpoint} exists already: delete it first")
        pool = self._starts.store.current().pool_of(held.address) if held else self._pool_without_ipam(request.network)
        network = networks.from_registry(name, self._starts.settings(), mac=request.mac or request.kept_mac, pool=pool)
        owner = Owner(request.endpoint, network.name, ANY_ETH)
        if not held:
            choices.learn_of_new(self._starts.store)
        earlier = () if held else self._predecessors(request.network)
        wanted = AttachRequest(
            owner,
            held.label if held else "",
            network.tuning,
            predecessors=earlier,
            runtime_moves_link=True,
            pool=network.pool,
        )
        with self._attachments.attempt(wanted) as attempt:
            lease = self._attachments.take_over(attempt, held) if held else start.reserve(attempt)
            made = self._attachments.connect(attempt, lease, None)
            self._tuner.spare(request.endpoint, request.own_sysctls)
            call.reply(protocol.endpoint_result(request, lease.addresses, made.container_end.mac))

    def _pool_without_ipam(self, network: str) -> str:
        """Docker's IPAM driver `null` takes any option and tells us of none, so Docker is asked."""
        try:
            return in_docker.pool_of(network)
        except InvalidInput:
            raise
        except VpcnetError as error:
            if self._has_named_pools():
                raise NotReady(f"the pool of this network is not known, since {error}") from None
            return ""

    def _join(self, call: Call, request: protocol.Join) -> None:
        lease, node = self._required_lease(request.endpoint), self._starts.current()
        if node is None:
            raise NotReady(STORE_NOT_READY)
        settings, pool = self._starts.settings(), node.pool_of(lease.address)
        reserved.refuse_if_another_joins(settings, lease.address_in(IPV4), request.network, request.endpoint)
        tuning_for = partial(networks.tuning_by_name, lease.owner.network, settings, pool)
        self._tuner.expect(lease, request.namespace, tuning_for)
        names.learn_meanwhile(self._starts.store, request.network, request.endpoint)
        call.reply(joining.answer(request, lease, node))

    def _publish(self, request: protocol.PublishPorts) -> None:
        self._tuner.catch_up(request.endpoint)
        if request.ports:
            ports.publish(self._attachments.ports, self._required_lease(request.endpoint), request.ports)
        elif held := self._lease_of(request.endpoint):
            self._attachments.ports.withdraw(held.link)

    def _end(self, lease: Lease | None) -> None:
        if lease:
            self._attachments.detach(lease.owner)
            self._starts.wake()

    def _predecessors(self, network: str) -> tuple[str, ...]:
        return self._askers.predecessors(network, self._attachments.departed.cooling())

    def _reservation_of(self, address: str) -> Lease | None:
        for lease in self._leases():
            if lease.only_reserved and protocol.ipv4_of(lease.addresses) == address:
                return lease
        return None

    def _lease_of(self, endpoint: str) -> Lease | None:
        for lease in self._leases():
            if lease.runtime_moves_link and lease.owner.name == endpoint:
                return lease
        return None

    def _leases(self) -> Iterable[Lease]:
        node = self._starts.current()
        return node.leases.values() if node else ()

    def _required_lease(self, endpoint: str) -> Lease:
        if lease := self._lease_of(endpoint):
            return lease
        raise NotAttached(f"the endpoint {endpoint} has no lease: start its container again")


def _default_network() -> str:
    if recorded := record.read().docker:
        return recorded[0]
    raise InvalidInput("Docker is not among this node's runtimes: add it to vpcnet_runtimes, and run vpcnet.cni.site")
