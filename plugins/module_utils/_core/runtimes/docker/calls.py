"""Docker's calls: JSON that is posted over HTTP.

http.server would keep a connection for a client that trickles, and sets no limit on a body.
"""

from __future__ import annotations

import http.client
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from ... import messages
from ...errors import InvalidInput
from .. import server
from ..server import Caller
from . import ports, protocol

_LONGEST_HEAD = 1 << 16
_LONGEST_BODY = 64 << 20  # as it is sent; every port in three protocols, exposed and published, makes 22 MiB
_TOO_LONG = "the request is over 1 MiB: shorten it"
_FIRST_LINE = re.compile(rb"POST /([\w.]{1,80}) HTTP/1\.[01]")
_END_OF_HEAD = b"\r\n\r\n"


@dataclass
class Call:
    caller: Caller
    method: str = ""
    body: bytes = b""

    def reply(self, document: Mapping[str, Any], status: HTTPStatus = HTTPStatus.OK) -> None:
        """The connection ends with the call. Docker would lose a call on one that a restart of the agent had closed."""
        body = json.dumps(document).encode()
        head = (
            f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\nConnection: close"
        )
        self.caller.send(head.encode() + _END_OF_HEAD + body)


def answer(handle: Callable[[Call], None], caller: Caller) -> None:
    call = Call(caller)
    try:
        _receive(call)
        handle(call)
    except protocol.UnknownMethod as error:
        call.reply(protocol.error_result(error), HTTPStatus.NOT_FOUND)
    except Exception as error:
        status = HTTPStatus.BAD_REQUEST if isinstance(error, InvalidInput) else HTTPStatus.INTERNAL_SERVER_ERROR
        call.reply(protocol.error_result(server.refusal(error, call.method)), status)


def _receive(call: Call) -> None:
    call.caller.require_root()
    data = bytearray()
    while _END_OF_HEAD not in data[:_LONGEST_HEAD]:
        if len(data) > _LONGEST_HEAD:
            raise InvalidInput("the request's headers are over 64 KiB: shorten them")
        data += _more(call.caller)
    head, _, start = bytes(data).partition(_END_OF_HEAD)
    call.method, length = _parse_head(head)
    body = bytearray()
    # What is too long is read to its end all the same. Docker would not look at an answer that came earlier.
    for part in _parts(call.caller, start, length):
        if len(body) <= messages.MAX_BYTES:
            ports.add_part(body, part)
    ports.refuse_too_many(body)
    if len(body) > messages.MAX_BYTES:
        raise InvalidInput(_TOO_LONG)
    call.body = bytes(body)


def _parts(caller: Caller, start: bytes, length: int) -> Iterator[bytes]:
    yield start[:length]
    left = length - len(start)
    while left > 0:
        part = _more(caller)
        yield part[:left]
        left -= len(part)


def _more(caller: Caller) -> bytes:
    if not (part := caller.receive()):
        raise InvalidInput("the request ends too early: send all of it")
    return part


def _parse_head(head: bytes) -> tuple[str, int]:
    first, _, rest = head.partition(b"\r\n")
    if not (found := _FIRST_LINE.fullmatch(first)):
        raise InvalidInput("this socket takes Docker's calls to a plugin: POST to /METHOD")
    try:
        headers = http.client.parse_headers(io.BytesIO(rest + _END_OF_HEAD))
    except http.client.HTTPException as error:
        raise InvalidInput(f"the request's headers cannot be read ({error}): correct them") from None
    length = str(headers.get("Content-Length", "0")).strip()
    if "Transfer-Encoding" in headers or not re.fullmatch("[0-9]{1,18}", length):
        raise InvalidInput("the request does not say how long it is: give Content-Length")
    if int(length) > _LONGEST_BODY:
        raise InvalidInput(_TOO_LONG)
    return found[1].decode(), int(length)
