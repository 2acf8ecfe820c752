"""EC2's XML replies and errors.

moto's own serializer probes every member of a shape and takes about 2 ms for each ENI, which a
fleet of a thousand instances cannot afford. This one walks only what a reply holds.
"""

import uuid
from dataclasses import dataclass
from datetime import datetime
from xml.sax.saxutils import escape

from moto.core.exceptions import ServiceException
from moto.core.utils import get_service_model

STATUS = {
    "AuthFailure": 401,
    "UnauthorizedOperation": 403,
    "DryRunOperation": 412,
    "InternalError": 500,
    "InternalFailure": 500,
    "RequestLimitExceeded": 503,
    "ServiceUnavailable": 503,
    "Unavailable": 503,
}


class Ec2Error(ServiceException):
    """Takes a code and a message. As a ServiceException it also passes through moto's actions."""


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    outcome: str = "ok"
    headers: tuple = ()


def error_reply(code, message, status=None):
    body = (
        f"<Response><Errors><Error><Code>{escape(code)}</Code><Message>{escape(message)}</Message>"
        f"</Error></Errors><RequestID>{uuid.uuid4()}</RequestID></Response>"
    )
    return Reply(status or STATUS.get(code, 400), body.encode(), code)


def result_reply(action, result):
    shape = get_service_model("ec2").operation_model(action).output_shape
    content = _content(shape, result) if shape else "<return>true</return>"
    body = (
        f'<{action}Response xmlns="http://ec2.amazonaws.com/doc/2016-11-15/">'
        f"<requestId>{uuid.uuid4()}</requestId>{content}</{action}Response>"
    )
    return Reply(200, body.encode())


def _content(shape, value):
    if shape.type_name == "structure":
        return "".join(
            _element(shape.members[key], key, item)
            for key, item in value.items()
            if item is not None and key in shape.members
        )
    if shape.type_name == "list":
        return "".join(_element(shape.member, "item", item) for item in value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime):
        return value.strftime("%Y-%m-%dT%H:%M:%S.000Z")
    return escape(str(value))


def _element(shape, fallback, value):
    name = shape.serialization.get("name", fallback)
    return f"<{name}>{_content(shape, value)}</{name}>"
