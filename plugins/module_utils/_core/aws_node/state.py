"""Read aws-node's state with the standard library alone, since nothing is installed on its nodes."""

from __future__ import annotations

import http.client
import time
from contextlib import closing
from pathlib import Path

from .. import paths
from ..errors import VpcnetError
from ..node import aws_node
from . import formats
from .formats import AwsNode

_INTROSPECTION = ("127.0.0.1", 61679)


def is_present() -> bool:
    return bool(checkpoints()) or aws_node.is_running()


def read() -> AwsNode:
    try:
        return formats.read([path.read_bytes() for path in checkpoints()], _introspect(), time.time())
    except (OSError, ValueError) as error:
        raise VpcnetError(
            f"cannot read aws-node's state in {paths.AWS_NODE_DIR} or its introspection: {error}"
        ) from error


def checkpoints() -> list[Path]:
    """One for each network card."""
    return [*paths.AWS_NODE_DIR.glob("ipam.json"), *sorted(paths.AWS_NODE_DIR.glob("ipam-nic-*.json"))]


def _introspect() -> bytes | None:
    """None where it is switched off or moved."""
    try:
        with closing(http.client.HTTPConnection(*_INTROSPECTION, timeout=5)) as connection:
            connection.request("GET", "/v1/enis")
            response = connection.getresponse()
            return response.read(1 << 24) if response.status == 200 else None
    except (OSError, http.client.HTTPException):
        return None
