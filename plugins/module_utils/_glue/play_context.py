"""What an action and any module tell each other, beside the module's own arguments and results."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

LACKS = "_vpcnet_lacks"  # the result that asks for the code or the libraries
BOOT = "_vpcnet_boot"  # the result that says in which boot a step had its turn
# The launcher and the module each have their own copy of this file, so they share no variable but the process's.
_VARIABLE = "VPCNET_PLAY"


def hand_on(context: Mapping[str, Any]) -> None:
    os.environ[_VARIABLE] = json.dumps(context)


def receive() -> dict[str, Any]:
    """Once, so that no program inherits it. It may hold a proxy's password."""
    return dict(json.loads(os.environ.pop(_VARIABLE, "{}")))
