"""The front door for podman 5: it turns each command of a netavark plugin into a request to the node, and replies."""

from __future__ import annotations

from ...errors import InvalidInput
from ...node import networks, pool_choice
from ...node.attachments import AttachRequest
from ...ports import reservations
from .. import nomad_tasks
from ..plugin_calls import NETAVARK_COMMAND, Call
from ..starts import Starts
from . import protocol


class NetavarkVerbs:
    def __init__(self, starts: Starts) -> None:
        self._starts = starts

    def __call__(self, call: Call) -> None:
        command = call.variables[NETAVARK_COMMAND]
        if command == "info":
            call.reply(protocol.INFO)
        elif command == "create":
            network = protocol.created(call.config)
            if pool := protocol.pool_of(network):
                pool_choice.choose(self._starts.settings(), pool)
            call.reply(network)
        elif command == "setup":
            self._set_up(call)
        elif command == "teardown":
            self._starts.attachments.detach(protocol.parse_teardown(call.config))
            call.reply()
        else:
            raise InvalidInput(f"the command is {command!r:.60}: use info, create, setup or teardown")
        self._starts.wake()

    def _set_up(self, call: Call) -> None:
        with self._starts.counted(call.caller) as start:
            setup = protocol.parse_setup(call.config)
            namespace, owner = call.namespace("the container's namespace"), setup.owner
            start.wait_for_store()
            settings = self._starts.settings()
            nomad_tasks.refuse_podmans(settings, setup.name)
            find = networks.from_registry if setup.is_on_ours else networks.of_a_user
            network = find(owner.network, settings, owner.ifname, setup.mac, setup.pool)
            wanted = AttachRequest(
                owner,
                setup.name,
                network.tuning,
                setup.chosen,
                setup.ports,
                pool=network.pool,
                port_binder=reservations.PODMAN,
            )
            with start.attached(wanted, namespace) as made:
                call.reply(protocol.status(owner.ifname, made.container_end.mac, made.gateways))
