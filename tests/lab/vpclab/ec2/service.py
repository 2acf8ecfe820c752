"""One HTTP request to EC2 or STS: log it, apply faults, and run our action or moto's."""

import bisect
import contextlib
import json
import re
import threading
import time
import traceback
from datetime import datetime
from urllib.parse import parse_qs

from moto.core import DEFAULT_ACCOUNT_ID
from moto.core.exceptions import ServiceException
from moto.core.request import Request as MotoRequest
from moto.ec2.models import EC2Backend
from moto.ec2.responses import EC2Response
from moto.iam.models import get_account_id_from, iam_backends
from moto.iam.responses import IamResponse
from moto.sts.responses import TokenResponse

from . import actions, descriptions, elastic_ips, iam, listing, reassignment, reservations
from .address_behaviour import AddressBehaviour
from .faults import Armed, Faults, Target
from .interface import ENIS, History, next_version, publish_elastic_ips
from .moves import Moves
from .request import Request
from .wire import Ec2Error, Reply, error_reply, result_reply

RESPONDERS = {"ec2": EC2Response, "sts": TokenResponse, "iam": IamResponse}
CREDENTIAL = re.compile(r"Credential=([^/]+)/\d+/([^/]+)/([^/]+)/")
UNAUTHORIZED = "UnauthorizedOperation"
HOTPLUG_SECONDS = 0.1
MAX_CLOCK_SKEW = 15 * 60


def access_key(headers):
    match = CREDENTIAL.search(headers.get("Authorization", ""))
    return match[1] if match else None


class Service:
    def __init__(self, account, clock):
        self.account, self.accounts = account, {account}
        self.lock = threading.RLock()
        self.faults = Faults(clock)
        self.log = []
        # Called under the lock after each write.
        self.on_change = lambda: None
        # Attachments whose link the instance does not see yet.
        self.unplugged = set()
        # The instance id of each caller that is a node.
        self.instance_ids = {}
        # By the access key of an instance profile: its instance's id, and the statements that it is held to.
        self.policies = {}
        self._clock = clock
        self._moves = set()
        self._timeline = [(float("-inf"), next_version())]

    def handle(self, headers, body, caller):
        """Return a Reply, or None to drop the connection."""
        signed = CREDENTIAL.search(headers.get("Authorization", ""))
        if not signed or signed[3] not in RESPONDERS:
            return error_reply("AuthFailure", "The request is not signed for EC2, STS or IAM.")
        with self.lock:
            call, responder = self._receive(signed, headers, body, caller)
            drawn = {}
            if signed[3] == "ec2":
                drawn = self.faults.draw(call["action"], caller, _target(responder.ec2_backend, call))
            call["faults"] = sorted(drawn)
            denial = self._denial(call, drawn, signed[1])
        expired = _expired(headers)
        pause(drawn, "before")
        reply = expired or refusal(drawn, denial) or self._perform(call, responder, drawn)
        pause(drawn, "after")
        if "lost-reply" in drawn and reply.outcome == "ok":
            call["outcome"] = "lost"
            if drawn["lost-reply"].fault.drop:
                return None
            return error_reply("InternalError", "An internal error has occurred")
        call["outcome"] = reply.outcome
        return reply

    def changed(self, moment=None):
        moment = self._clock() if moment is None else max(moment, self._timeline[-1][0])
        self._timeline.append((moment, next_version()))
        self.on_change()

    def end_moves(self, until: float | None = None) -> None:
        """Every call and read does this first, so that moves also end on a clock that a test sets."""
        with self.lock:
            until = self._clock() if until is None else until
            for moves in self._moves:
                for due in sorted({move.due for move in moves.pending if move.due <= until}):
                    moves.end([move for move in moves.pending if move.due == due])
                    self.changed(due)

    def _await_moves(self, backend: EC2Backend) -> None:
        """Traffic must follow a move although nobody calls."""
        self._moves.add(Moves.of(backend))
        self.end_moves()
        for move in Moves.of(backend).pending if self._clock is time.time else ():
            timer = threading.Timer(move.due - self._clock(), self.end_moves, [move.due])
            timer.daemon = True
            timer.start()

    def interfaces(self, backend, stale=None, partial=None):
        found = self._described(backend, ENIS, stale)
        return descriptions.omitting(found, partial.fault.omit) if partial else found

    def _described(self, backend: EC2Backend, kind: str, stale: Armed | None) -> list[dict]:
        self.end_moves()
        history = History.of(backend, kind)
        return history.as_of(self._version(stale)) if stale else list(history.current.values())

    def _denial(self, call, drawn, key):
        """IAM's refusal, by a fault or by the caller's policy."""
        fault = drawn["error"].fault if "error" in drawn else None
        if fault and fault.code == UNAUTHORIZED and not fault.message:
            message = iam.message(call, self.instance_ids.get(call["caller"]), fault.cause)
            return error_reply(UNAUTHORIZED, message, fault.status)
        instance_id, statements = self.policies.get(key, (None, None))
        if fault or statements is None or call["service"] != "ec2":
            return None
        message = iam.refusal(statements, call, instance_id)
        return message and error_reply(UNAUTHORIZED, message)

    def _version(self, stale):
        if stale.fault.seconds is None:
            return stale.version
        moment = (self._clock() - stale.fault.seconds, float("inf"))
        return self._timeline[bisect.bisect(self._timeline, moment) - 1][1]

    def _receive(self, signed, headers, body, caller):
        key, region, service = signed.groups()
        account = self._account_of(key)
        self.accounts.add(account)
        responder = RESPONDERS[service]()
        responder.setup_class(
            MotoRequest.from_primitives(
                "POST",
                f"https://{service}.{region}.amazonaws.com/",
                {**headers, "x-moto-account-id": account},
                body,
            )
        )
        call = {
            "time": self._clock(),
            "caller": caller,
            "account": account,
            "region": region,
            "service": service,
            "action": parse_qs(body.decode()).get("Action", [""])[0],
            "params": json.loads(json.dumps(getattr(responder, "params", {}), default=_plain)),
            "applied": False,
            "outcome": "pending",
        }
        call["eni"] = _subject(responder.ec2_backend, call["params"]) if service == "ec2" else None
        call["group_tags"] = _group_tags(responder.ec2_backend, call["params"]) if service == "ec2" else {}
        call["keys"] = _condition_keys(responder.ec2_backend, call) if service == "ec2" else {}
        self.log.append(call)
        return call, responder

    def _account_of(self, key):
        """Keys from AssumeRole belong to the role's account, all others to this cloud's."""
        account = get_account_id_from(key)
        if account == DEFAULT_ACCOUNT_ID and key not in iam_backends[account]["aws"].access_keys:
            return self.account
        return account

    def _perform(self, call, responder, drawn):
        with self.lock:
            self.end_moves()
            try:
                reply = self._dispatch(call, responder, drawn)
            except ServiceException as error:
                return error_reply(error.code, error.message)
            except Exception:
                # A gap in the emulation must not pass for a 5xx that callers retry.
                return error_reply("LabError", traceback.format_exc())
            call["applied"] = reply.outcome == "ok"
            if call["applied"] and not call["action"].startswith(("Describe", "Get")):
                self.changed()
            return reply

    def _dispatch(self, call, responder, drawn):
        if call["service"] != "ec2":
            return _moto_reply(responder)
        action, params, backend = call["action"], call["params"], responder.ec2_backend
        listing.check_filter_limits(params)
        if params.get("DryRun"):
            raise Ec2Error("DryRunOperation", "Request would have succeeded, but DryRun flag is set.")
        if action not in actions.ACTIONS:
            return _moto_ec2_reply(responder, params)
        result = actions.ACTIONS[action](
            Request(
                backend,
                params,
                lambda: self.interfaces(backend, drawn.get("stale"), drawn.get("partial")),
                lambda kind: self._described(backend, kind, drawn.get("stale")),
                lambda finish: self._later(drawn.get("slow-detach"), 0, finish),
                self._clock(),
            )
        )
        if action == "AssignPrivateIpAddresses" and Moves.of(backend).pending:
            self._await_moves(backend)
        if action == "AttachNetworkInterface":
            attachment = result["AttachmentId"]
            self.unplugged.add(attachment)
            slow = drawn.get("slow-hotplug")
            self._later(slow, HOTPLUG_SECONDS, lambda: self.unplugged.discard(attachment))
        return result_reply(action, result)

    def _later(self, armed, usual_seconds, step):
        """Run a step after the fault's delay, which clearing the faults cuts short."""
        if not armed and not usual_seconds:
            step()
            return

        def run():
            event = armed.cleared if armed else threading.Event()
            event.wait(armed.fault.seconds if armed else usual_seconds)
            with self.lock:
                step()
                self.changed()

        threading.Thread(target=run, daemon=True).start()


def pause(drawn, when):
    for kind in ("latency", "hang"):
        if kind in drawn and drawn[kind].fault.when == when:
            drawn[kind].cleared.wait(drawn[kind].fault.seconds)


def refusal(drawn, denial=None):
    if "throttle" in drawn:
        return error_reply("RequestLimitExceeded", "Request limit exceeded.")
    if "error" in drawn and not denial:
        fault = drawn["error"].fault
        return error_reply(fault.code, fault.message or "The request failed.", fault.status)
    return denial


def _expired(headers):
    signed_at = headers.get("X-Amz-Date")
    if signed_at and abs(datetime.fromisoformat(signed_at).timestamp() - time.time()) > MAX_CLOCK_SKEW:
        return error_reply("RequestExpired", "Request has expired.")
    return None


def _target(backend, call):
    params, eni = call["params"], call["eni"]
    if eni:
        return Target(eni["id"], backend.enis[eni["id"]].subnet_id, eni["tags"])
    eni_id = _eni_named(params)
    return Target(eni_id, params.get("SubnetId"), {} if eni_id or "AttachmentId" in params else None)


def _eni_named(params):
    tagged = (name for name in params.get("Resources") or () if name.startswith("eni-"))
    return params.get("NetworkInterfaceId") or next(tagged, None)


def _subject(backend, params):
    """The ENI that a call names, as it is before the call: what an IAM condition would see."""
    eni, attachment_id = backend.enis.get(_eni_named(params)), params.get("AttachmentId")
    if attachment_id:
        eni = next((one for one in backend.enis.values() if one.attachment_id == attachment_id), None)
    if params.get("AssociationId") and (elastic := elastic_ips.named(backend, params)):
        eni = elastic.eni
    return eni and {
        "id": eni.id,
        "instance_id": eni.instance and eni.instance.id,
        "tags": dict(backend.tags.get(eni.id, {})),
    }


def _condition_keys(backend: EC2Backend, call: dict) -> dict[str, dict[str, str]]:
    """By id, what IAM knows before the call of the ENIs and other resources that it acts on."""
    params, found = call["params"], {}
    enis = [backend.enis[call["eni"]["id"]]] if call["eni"] else []
    if enis and params.get("AllowReassignment") and AddressBehaviour.of(backend).losing_eni == "checked":
        with contextlib.suppress(Ec2Error):  # the action refuses a bad address
            enis += reassignment.holders(enis[0], params.get("PrivateIpAddresses") or []).values()
    for eni in enis:
        home = f"arn:aws:ec2:{call['region']}:{call['account']}"
        found[eni.id] = {"ec2:Subnet": f"{home}:subnet/{eni.subnet_id}", "ec2:Vpc": f"{home}:vpc/{eni.vpc_id}"}
    if elastic := elastic_ips.named(backend, params):
        found[elastic.id] = {"ec2:AllocationId": elastic.id, "ec2:PublicIpAddress": elastic.public_ip}
    if call["action"] == "CreateSubnetCidrReservation" and params.get("SubnetId"):
        found[params["SubnetId"]] = {}
    for name in params.get("Resources") or ():
        found.setdefault(name, {})
    for name, keys in found.items():
        for key, value in backend.tags.get(name, {}).items():
            keys[f"aws:ResourceTag/{key}"] = keys[f"ec2:ResourceTag/{key}"] = value
    return found


def _group_tags(backend, params):
    named = filter(None, [*(params.get("Groups") or ()), params.get("GroupId")])
    return {group: dict(backend.tags[group]) for group in named if backend.tags.get(group)}


def _plain(value):
    return dict(value) if hasattr(value, "items") else str(value)


def _moto_reply(responder):
    status, _headers, body = responder.call_action()
    body = body.encode() if isinstance(body, str) else body
    code = re.search(rb"<Code>(.*?)</Code>", body) if status >= 400 else None
    return Reply(status, body, code[1].decode() if code else "ok")


def _moto_ec2_reply(responder, params):
    """moto changes the tags of a resource without telling it, and knows neither Outposts nor DNS64."""
    backend = responder.ec2_backend
    eni_ids = [name for name in params.get("Resources") or () if name.startswith("eni-")]
    for eni_id in eni_ids:
        backend.get_network_interface(eni_id)
    tagged = [reservations.find(backend, name) for name in params.get("Resources") or () if name.startswith("scr-")]
    reply = _moto_reply(responder)
    for changed in (*tagged, *(backend.enis[eni_id] for eni_id in eni_ids)):
        changed.publish()
    publish_elastic_ips(backend)
    if "OutpostArn" in params and (created := re.search(r"<subnetId>(.*?)<", reply.body.decode())):
        backend.get_subnet(created[1]).outpost_arn = params["OutpostArn"]
    if "EnableDns64" in params and reply.outcome == "ok":
        backend.get_subnet(params["SubnetId"]).enable_dns64 = params["EnableDns64"]["Value"]
    return reply
