"""One call of a CNI plugin that needs no agent: its input, and its answer or error."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from typing import Any

from .. import messages
from ..errors import VpcnetError
from ..runtimes.cni import protocol
from ..runtimes.cni.protocol import CniError, Code, Request


def serve(answer_to: Callable[[Request], dict[str, Any] | None]) -> int:
    """Returns the exit status."""
    # With no command, a person is probably at the terminal: do not wait for input.
    data = sys.stdin.buffer.read(messages.MAX_BYTES + 1) if os.environ.get("CNI_COMMAND") else b""
    try:
        request = protocol.parse_request(os.environ, data, allow_bare=True)
        answer, status = protocol.version_result(request) if request.command == "VERSION" else answer_to(request), 0
    except VpcnetError as error:
        answer, status = protocol.error_result(error, protocol.version_of(data)), 1
    except OSError as error:
        answer, status = protocol.error_result(CniError(Code.IO_FAILURE, str(error)), protocol.version_of(data)), 1
    if answer is not None:
        sys.stdout.write(json.dumps(answer) + "\n")
    return status
