"""Teach an older botocore the newer parts of EC2's API that we need. Python 3.9 can have no other."""

from __future__ import annotations

from typing import Any

WITH_MANAGED = "IncludeManagedResources"

_SHAPES = {"VpcnetStrings": {"type": "list", "member": {"shape": "String", "locationName": "item"}}}
_MEMBERS = {
    "DescribeNetworkInterfacesRequest": {WITH_MANAGED: {"shape": "Boolean"}},
    "NetworkCardInfo": {"InterfaceTypes": {"shape": "VpcnetStrings", "locationName": "interfaceTypeSet"}},
}


def complete(session: Any) -> None:
    """The session's loader keeps the model that it has read, and gives the same to the session's clients."""
    shapes = session.get_component("data_loader").load_service_model("ec2", "service-2", api_version=None)["shapes"]
    shapes.update(_SHAPES)
    for shape, members in _MEMBERS.items():
        shapes[shape]["members"] = {**members, **shapes[shape]["members"]}
