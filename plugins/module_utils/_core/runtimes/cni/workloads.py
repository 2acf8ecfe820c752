"""Whose workload a CNI call is for, as far as that is the runtime's word and not the workload's own.

A Nomad job can set any CNI argument. From 1.9.4 Nomad then overwrites its own, among them the allocation's id, which no
job knows in advance. The container's id is that same id, and no job has a say in it.
"""

from __future__ import annotations

from ...errors import InvalidInput
from ...messages import field, label
from ...node import pool_choice
from ..nomad_tasks import ALLOCATION_ID
from . import capabilities
from .protocol import Request

OF_KUBERNETES, OF_NOMAD = "K8S_POD_NAMESPACE", "NOMAD_NAMESPACE"

_ALLOCATION, _POD = "NOMAD_ALLOC_ID", "K8S_POD_UID"
_WHY = "and a namespace decides the pool on this node"


def is_nomads(request: Request) -> bool:
    return bool(ALLOCATION_ID.fullmatch(request.container_id))  # Kubernetes' ids have no '-'


def is_orchestrated(request: Request) -> bool:
    """A pod or an allocation. CRI-O and Nomad call CHECK when they restart, and replace one for which it fails."""
    return is_nomads(request) or OF_KUBERNETES in capabilities.arguments(request)


def id_of(request: Request) -> str:
    """A pod's or an allocation's, which stays the same when its node starts it again. Empty for other containers."""
    if is_nomads(request):
        return request.container_id
    return label(capabilities.arguments(request).get(_POD, ""))


def namespace_of(request: Request) -> str | None:
    """None for a caller that has no namespaces, such as podman."""
    if is_nomads(request):
        namespace = _only(request, OF_NOMAD)
        if not namespace or _only(request, _ALLOCATION) != request.container_id:
            raise InvalidInput(f"Nomad has not named this allocation's namespace, {_WHY}: use Nomad 1.9.4 or newer")
        return namespace
    of_kubernetes, of_nomad = _only(request, OF_KUBERNETES), _only(request, OF_NOMAD)
    if of_nomad is not None:
        raise InvalidInput(f"CNI_ARGS has {OF_NOMAD}, but the container is no allocation of Nomad's: remove that")
    if not of_kubernetes and (of_kubernetes is not None or _only(request, _POD) is not None):
        raise InvalidInput(f"CNI_ARGS does not name this pod's namespace, {_WHY}: give {OF_KUBERNETES}")
    return of_kubernetes


def refuse_own_choice(request: Request) -> None:
    """A workload's author writes these, by an annotation or in a job."""
    keys = [pair.partition("=")[0] for pair in request.args.split(";")]
    keys += field(request.config, "runtimeConfig", dict)
    keys += field(field(request.config, "args", dict), "cni", dict)
    for key in keys:
        if key.lower() in (pool_choice.KEY, f"vpcnet_{pool_choice.KEY}"):
            raise InvalidInput(
                f"the argument {key} cannot choose a pool, since its network or namespace does: remove it"
            )


def _only(request: Request, key: str) -> str | None:
    pairs = (pair.partition("=") for pair in request.args.split(";"))
    values = {value for name, _, value in pairs if name == key}
    if len(values) > 1:
        raise InvalidInput(f"CNI_ARGS gives {key} several values, {_WHY}: remove the workload's own")
    return values.pop() if values else None
