"""The proof that a container can start, which the module _start_proof gives, and warm_pool may give in its place."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from .._core.audit import start_proof
from .._core.errors import VpcnetError
from .._core.install.cni import desired_config
from . import install, results, role_options
from .boundary import Result


def give(module: AnsibleModule, given: Mapping[str, Any]) -> Result:
    install.require_root()
    proof = start_proof.prove(
        install.runner(module),
        desired_config.from_variables(given),
        pools=list(given["pools"] or ()),
        open_firewall=given["open_firewall"],
        agent_wanted=given["agent_start"],
        start=given["prove_start"],
        check=module.check_mode,
    )
    return results.finish(module, proof, listed_as=None)


def in_advance(module: AnsibleModule, arguments: Mapping[str, Any]) -> Result:
    """What to add to another module's result. A proof that fails is left out, so that its own task reports that."""
    checked = ArgumentSpecValidator(role_options.PROOF).validate(arguments)
    if not checked.error_messages:
        with suppress(VpcnetError, OSError):
            return {"_proof": give(module, checked.validated_parameters)}
    return {}
