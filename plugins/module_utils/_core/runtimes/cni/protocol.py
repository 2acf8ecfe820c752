"""Requests and errors of the CNI specification, for both plugins."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ... import messages
from ...errors import InvalidInput, NoAddress, NotReady, StoreError, VpcnetError
from ...interface_names import NAME_RULE, is_interface_name
from ...messages import IDENTIFIER, IDENTIFIER_RULE, JsonObject

VERSIONS = ("0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0")

_SINCE = {"CHECK": "0.4.0", "GC": "1.1.0", "STATUS": "1.1.0"}
_NEEDS = {
    "ADD": ("CNI_CONTAINERID", "CNI_NETNS", "CNI_IFNAME"),
    "CHECK": ("CNI_CONTAINERID", "CNI_NETNS", "CNI_IFNAME"),
    "DEL": ("CNI_CONTAINERID", "CNI_IFNAME"),
    "GC": (),
    "STATUS": (),
    "VERSION": (),
}


class Code(enum.IntEnum):
    INCOMPATIBLE_VERSION = 1
    UNKNOWN_CONTAINER = 3
    INVALID_ENVIRONMENT = 4
    IO_FAILURE = 5
    UNDECODABLE = 6
    INVALID_CONFIG = 7
    TRY_AGAIN_LATER = 11
    NOT_AVAILABLE = 50
    # The specification leaves 100 and up to each plugin.
    FAILED = 100
    INTERFACE_EXISTS = 101
    DRIFTED = 102


class CniError(VpcnetError):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Request:
    command: str
    version: str  # empty for a bare config
    network: str
    container_id: str
    netns: str
    ifname: str
    args: str
    config: JsonObject

    def valid_attachments(self) -> frozenset[tuple[str, str]]:
        """The (container id, interface) pairs that GC must keep. libcni has used both spellings of the key."""
        listed = self.config.get("cni.dev/valid-attachments") or self.config.get("cni.dev/attachments") or []
        try:
            return frozenset((entry["containerID"], entry["ifname"]) for entry in listed)
        except (KeyError, TypeError) as error:
            message = "cni.dev/valid-attachments must be a list of objects with containerID and ifname"
            raise CniError(Code.INVALID_CONFIG, message) from error


def parse_request(environment: Mapping[str, str], data: bytes, *, allow_bare: bool = False) -> Request:
    """Check one call. With `allow_bare`, a config may lack cniVersion."""
    command = environment.get("CNI_COMMAND", "")
    _check_environment(command, environment)
    if command == "VERSION":
        return Request(command, version_of(data), "", "", "", "", "", JsonObject())
    config = decode(data)
    version = config.get("cniVersion", "")
    if version != "" or not allow_bare:
        _check_version(command, version)
    network = config.get("name")
    if not isinstance(network, str) or not IDENTIFIER.fullmatch(network):
        raise CniError(Code.INVALID_CONFIG, f"the config's name is {network!r}: it must be {IDENTIFIER_RULE}")
    container_id, netns, ifname, args = (
        environment.get(name, "") for name in ("CNI_CONTAINERID", "CNI_NETNS", "CNI_IFNAME", "CNI_ARGS")
    )
    return Request(command, version, network, container_id, netns, ifname, args, config)


def decode(data: bytes) -> JsonObject:
    try:
        return messages.decode(data, "the network config", "correct the conflist")
    except InvalidInput as error:
        raise CniError(Code.UNDECODABLE, str(error)) from error


def version_of(data: bytes) -> str:
    """The version to answer in, even where the request cannot be read."""
    try:
        version = decode(data).get("cniVersion")
    except CniError:
        return VERSIONS[-1]
    return version if isinstance(version, str) and version else VERSIONS[-1]


def version_result(request: Request) -> dict[str, Any]:
    return {"cniVersion": request.version, "supportedVersions": list(VERSIONS)}


def error_result(error: VpcnetError, version: str) -> dict[str, Any]:
    return {"cniVersion": version, "code": int(_code_of(error)), "msg": str(error)}


def _code_of(error: VpcnetError) -> Code:
    if isinstance(error, CniError):
        return error.code
    if isinstance(error, (NoAddress, NotReady)):
        return Code.TRY_AGAIN_LATER
    if isinstance(error, InvalidInput):
        return Code.INVALID_CONFIG
    if isinstance(error, StoreError):
        return Code.IO_FAILURE
    return Code.FAILED


def _check_environment(command: str, environment: Mapping[str, str]) -> None:
    if command not in _NEEDS:
        found = f"is {command!r}" if command else "is not set"
        raise CniError(Code.INVALID_ENVIRONMENT, f"CNI_COMMAND {found}: set it to one of {', '.join(_NEEDS)}")
    missing = [name for name in _NEEDS[command] if not environment.get(name)]
    if missing:
        raise CniError(Code.INVALID_ENVIRONMENT, f"{command} needs {', '.join(missing)}: set them in the environment")
    if not _NEEDS[command]:
        return
    if not IDENTIFIER.fullmatch(environment["CNI_CONTAINERID"]):
        raise CniError(Code.INVALID_ENVIRONMENT, f"CNI_CONTAINERID must be {IDENTIFIER_RULE}")
    if not is_interface_name(environment["CNI_IFNAME"]):
        message = f"CNI_IFNAME is {environment['CNI_IFNAME']!r}: {NAME_RULE}"
        raise CniError(Code.INVALID_ENVIRONMENT, message)


def _check_version(command: str, version: object) -> None:
    if not isinstance(version, str) or version not in VERSIONS:
        raise CniError(Code.INCOMPATIBLE_VERSION, f"cniVersion is {version!r}: use one of {', '.join(VERSIONS)}")
    if version < _SINCE.get(command, ""):
        raise CniError(Code.INCOMPATIBLE_VERSION, f"{command} needs cniVersion {_SINCE[command]}, not {version}")
