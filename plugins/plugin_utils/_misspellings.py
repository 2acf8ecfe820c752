"""Refuse a variable that narrowly misses one of ours. The setting that was meant would go back to its default."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleError
from ansible.playbook.task import Task
from ansible.template import Templar

from ..module_utils._core import spelling
from ..module_utils._core.errors import InvalidInput
from ..module_utils._core.install.cni import declared
from ..module_utils._core.tuning import host
from . import _own_tasks, _variables
from ._variables import PREFIX

_PROXIES = ("http_proxy", "https_proxy", "no_proxy")  # these work in any case
_OF_BOTO3 = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE", "AWS_CONFIG_FILE"),
    *("AWS_SHARED_CREDENTIALS_FILE", "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CA_BUNDLE", "AWS_REGION"),
    *("AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_EC2", "AWS_USE_FIPS_ENDPOINT"),
    *("AWS_USE_DUALSTACK_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT"),
)
_OF_NETWORKS = ("container_tuning", "chained_plugins", "networks", "pools")


def refuse_in(task: Task, variables: Mapping[str, Any]) -> None:
    """Fail any task of our roles and playbooks, and so their first. A user's own task reads no variable."""
    try:
        refuse_names(variables)
    except InvalidInput as error:
        if _own_tasks.is_ours(task):
            raise AnsibleActionFail(str(error)) from None


def refuse_names(variables: Mapping[str, Any]) -> None:
    found = [(name, meant) for name in _strangers(variables) if (meant := _meant(name, variables[name]))]
    if found:
        raise InvalidInput(
            " ".join(f"{name} is not a variable of vpcnet.cni. Did you mean {meant}?" for name, meant in found)
            + " Correct the name or, if the variable is your own, give it one that is less like ours."
        )


def refuse_keys(variables: Mapping[str, Any], templar: Templar) -> None:
    """Those inside dictionaries. A variable that a later task has yet to complete is left to the role that reads it."""
    given: dict[str, Any] = {}
    for name in (*_OF_NETWORKS, "host_tuning", "agent_environment"):
        with suppress(AnsibleError):
            given.update(_variables.as_given([name], variables, templar))
    # Ansible makes a dictionary of text only later.
    given = {name: value for name, value in given.items() if isinstance(value, (dict, list))}
    if "pools" not in given and variables.get(f"{PREFIX}pools"):  # a network may name one of them
        given.pop("networks", None)
    declared.validate(declared.from_variables(given))
    host.parse(given.get("host_tuning"))
    for name in map(str, given.get("agent_environment", ())):
        if meant := _meant_in_environment(name):
            raise InvalidInput(f"vpcnet_agent_environment has {name}, which nothing reads. Did you mean {meant}?")


def warnings(variables: Mapping[str, Any]) -> list[str]:
    """Of the variables that have our prefix and are like none of ours. They may be the user's own."""
    found = []
    for name in _strangers(variables):
        if name.startswith(PREFIX):
            nearest = difflib.get_close_matches(name.removeprefix(PREFIX).lower(), _known(), 1)
            hint = f" Did you mean {PREFIX}{nearest[0]}?" if nearest else ""
            found.append(f"{name} is not a variable of vpcnet.cni and has no effect on it.{hint}")
    return found


def _known() -> list[str]:
    return [name.removeprefix(PREFIX) for name in _variables.specs()]


def _strangers(variables: Mapping[str, Any]) -> list[str]:
    """Names that begin much as ours do. A task's result, or what a variable of ours is made from, is intended."""
    specs = _variables.specs()
    names = [name for name in variables if isinstance(name, str) and name not in specs and _without_prefix(name)]
    if not names:
        return []
    texts = [text for name in specs if name in variables for text in _templates(variables[name])]
    used = set(re.findall(r"\w+", " ".join(texts)))
    return sorted(name for name in names if name not in used and not _is_result(variables[name]))


def _templates(value: object) -> list[str]:
    if isinstance(value, Mapping):
        value = [*value.keys(), *value.values()]
    if isinstance(value, list):
        return [text for item in value for text in _templates(item)]
    return [value] if isinstance(value, str) and "{" in value else []


def _is_result(value: object) -> bool:
    return isinstance(value, Mapping) and "changed" in value


def _without_prefix(name: str) -> list[str]:
    """What may follow our prefix in this name, however the prefix is misspelt."""
    if name.startswith("_") or len(set(name[: len(PREFIX)].lower()) & set("vpcnet")) < len("vpcne"):
        return []
    cuts = [found.start() for found in re.finditer(r"[_.-]|$", name)][:2]
    rests = [name[cut + 1 :] for cut in cuts if spelling.slips(name[:cut], PREFIX) <= 1]
    if name.lower().startswith("vpcnet"):
        rests.append(name[len("vpcnet") :].lstrip("_"))
    return rests


def _meant(name: str, value: object) -> str | None:
    known = _known()
    rests = _without_prefix(name)
    if rests and not any(rests) and isinstance(value, Mapping):  # our variables, nested under the prefix
        rests = [key for key in value if key in known]
    for rest in (*rests, *(rest.removeprefix("cni_") for rest in rests)):  # the collection is vpcnet.cni
        if meant := rest if rest in known else spelling.meant(rest, known):
            return PREFIX + meant
    return None


def _meant_in_environment(name: str) -> str | None:
    if name.lower() in _PROXIES or name in _OF_BOTO3:
        return None
    nearest = min((*_PROXIES, *_OF_BOTO3), key=lambda known: spelling.slips(name, known))
    return nearest if spelling.slips(name, nearest) <= 1 else None
