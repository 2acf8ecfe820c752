"""Where a module meets the core: libraries are found, and errors become results."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from .._core.errors import VpcnetError
from . import libraries

Result = dict[str, Any]


def run(module: AnsibleModule, work: Callable[[AnsibleModule], Result]) -> None:
    """Run `work` and exit. A list under the result's key `warnings` becomes Ansible warnings."""
    libraries.offer()
    warnings.filterwarnings("ignore", message="Boto3 will no longer support Python")
    try:
        result = work(module)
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
