"""A host's vpcnet_ variables, held against the argument specs of all the roles."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.yaml import yaml_load
from ansible.template import Templar

from ..module_utils._core.errors import InvalidInput

PREFIX = "vpcnet_"
_ROOT = Path(__file__).parents[2]


@functools.cache
def specs() -> dict[str, dict[str, Any]]:
    """The spec of every variable that a role or a playbook takes, by name."""
    found: dict[str, dict[str, Any]] = {}
    for path in [_ROOT / "meta/playbook_specs.yml", *sorted(_ROOT.glob("roles/*/meta/argument_specs.yml"))]:
        for entry in yaml_load(path.read_bytes())["argument_specs"].values():
            found.update(entry.get("options", {}))
    return found


def read(task_vars: Mapping[str, Any], templar: Templar) -> dict[str, Any]:
    """Every variable, without its prefix, converted to its type. One that is not set has its default, or None."""
    return checked([name.removeprefix(PREFIX) for name in specs()], task_vars, templar)


def checked(names: Iterable[str], task_vars: Mapping[str, Any], templar: Templar) -> dict[str, Any]:
    """The same for these alone."""
    spec = {PREFIX + name: {**specs()[PREFIX + name], "required": False} for name in names}
    result = ArgumentSpecValidator(spec).validate(_templated(spec, task_vars, templar))
    if result.error_messages:
        raise InvalidInput(f"{'; '.join(result.error_messages)}. Correct the variable in the inventory.")
    return {name.removeprefix(PREFIX): value for name, value in result.validated_parameters.items()}


def as_given(names: Iterable[str], task_vars: Mapping[str, Any], templar: Templar) -> dict[str, Any]:
    """Those of these variables that have a value or a default, unconverted: only the node can expand its own paths."""
    wanted = [PREFIX + name for name in names]
    defaults = {name: specs()[name]["default"] for name in wanted if "default" in specs()[name]}
    found = {**defaults, **_templated(wanted, task_vars, templar)}
    return {name.removeprefix(PREFIX): value for name, value in found.items()}


def _templated(names: Iterable[str], task_vars: Mapping[str, Any], templar: Templar) -> dict[str, Any]:
    """Those that are set. As in a task's arguments, `omit` leaves a value out."""
    given = templar.template({name: task_vars[name] for name in names if name in task_vars})
    if "omit" in task_vars:  # before ansible-core 2.19, it is a text like any other
        given = _plain(task_vars["omit"], given)
    return {name: value for name, value in given.items() if value is not None}


def _plain(omitted: str, value: Any) -> Any:
    """Without what is omitted, and with a secret from the vault as text."""
    if isinstance(value, dict):
        return {key: _plain(omitted, item) for key, item in value.items() if item != omitted}
    if isinstance(value, list):
        return [_plain(omitted, item) for item in value]
    return str(value) if hasattr(value, "__ENCRYPTED__") else value


specs()  # once, before Ansible forks for each task and host
