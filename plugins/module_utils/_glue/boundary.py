"""Where a module meets the core: libraries are found, and errors become results."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from .._core.ec2 import environment
from .._core.errors import VpcnetError
from .._core.install import integrity, turn
from . import libraries, play_context

Result = dict[str, Any]


def run(module: AnsibleModule, work: Callable[[AnsibleModule], Result]) -> None:
    """Run `work` and exit. A list under the result's key `warnings` becomes Ansible warnings."""
    warnings.filterwarnings("ignore", message="Boto3 will no longer support Python")
    context = play_context.receive()
    try:
        # Without root it can change nothing, and says so.
        take = _in_turn if "claim" in context and not os.geteuid() else _prepared
        result = take(module, work, context)
    except VpcnetError as error:
        failure = str(error)
    except PermissionError as error:
        failure = f"{error}: run this task as root, with become: true"
    else:
        for warning in result.pop("warnings", ()):
            module.warn(warning)
        module.exit_json(**result)
    # Outside the handler, so that Ansible attaches no traceback.
    module.fail_json(msg=failure)


def _in_turn(module: AnsibleModule, work: Callable[[AnsibleModule], Result], context: Mapping[str, Any]) -> Result:
    with turn.taken(turn.Claim(**context["claim"])) as taken:
        if not os.path.exists(__file__):  # the play before this one has removed the release that this runs from
            taken.steps_left = True
            return {play_context.LACKS: {"code": True, **integrity.platform()}}
        result = _prepared(module, work, context)
        taken.steps_left = "_exchange" in result or (context["steps_left"] and "_proof" not in result)
        taken.leaves_no_trace = context["is_last_of_removal"]
    return {**result, play_context.BOOT: taken.boot}


def _prepared(module: AnsibleModule, work: Callable[[AnsibleModule], Result], context: Mapping[str, Any]) -> Result:
    libraries.offer()
    agents = context["environment"] if "environment" in context else environment.of_agent()
    environment.adopt(agents, credentials=context.get("is_the_pools", False))
    return work(module)
