"""Requests and errors of the CNI specification, for both plugins."""

from __future__ import annotations

import enum
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import InvalidInput, KernelError, NoAddress, StoreError, VpcnetError
from ..interface_names import is_interface_name

VERSIONS = ("0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0")
MAX_BYTES = 1 << 20
MAX_DEPTH = 64

_SINCE = {"CHECK": "0.4.0", "GC": "1.1.0", "STATUS": "1.1.0"}
_NEEDS = {
    "ADD": ("CNI_CONTAINERID", "CNI_NETNS", "CNI_IFNAME"),
    "CHECK": ("CNI_CONTAINERID", "CNI_NETNS", "CNI_IFNAME"),
    "DEL": ("CNI_CONTAINERID", "CNI_IFNAME"),
    "GC": (),
    "STATUS": (),
    "VERSION": (),
}
_IDENTIFIER = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.\-]*")
_IDENTIFIER_RULE = "a letter or digit followed by letters, digits, '_', '.' and '-'"
# A string that never closes runs to the end, so that no input makes the scan start over.
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]+|\\.?)*"?|[\[\]{}]', re.DOTALL)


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


class JsonObject(dict[str, Any]):
    """A decoded object that remembers the keys it was given more than once."""

    repeated: tuple[str, ...] = ()

    @classmethod
    def from_pairs(cls, pairs: list[tuple[str, Any]]) -> JsonObject:
        found = cls()
        repeated = {}
        for key, value in pairs:
            if key in found:
                repeated[key] = True
            found[key] = value
        found.repeated = tuple(repeated)
        return found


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
    if not isinstance(network, str) or not _IDENTIFIER.fullmatch(network):
        raise CniError(Code.INVALID_CONFIG, f"the config's name is {network!r}: it must be {_IDENTIFIER_RULE}")
    container_id, netns, ifname, args = (
        environment.get(name, "") for name in ("CNI_CONTAINERID", "CNI_NETNS", "CNI_IFNAME", "CNI_ARGS")
    )
    return Request(command, version, network, container_id, netns, ifname, args, config)


def decode(data: bytes) -> JsonObject:
    if len(data) > MAX_BYTES:
        raise CniError(Code.UNDECODABLE, "the network config is over 1 MiB: shorten it")
    try:
        document = data.decode("utf-8-sig")
        _check_depth(document)
        config = json.loads(document, object_pairs_hook=JsonObject.from_pairs)
    except ValueError as error:
        message = f"the network config on standard input is not valid JSON ({error}): correct the conflist"
        raise CniError(Code.UNDECODABLE, message) from error
    if not isinstance(config, JsonObject):
        raise CniError(Code.UNDECODABLE, "the network config must be a JSON object: correct the conflist")
    return config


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
    kinds = (
        (NoAddress, Code.TRY_AGAIN_LATER),
        (InvalidInput, Code.INVALID_CONFIG),
        (StoreError, Code.IO_FAILURE),
        (KernelError, Code.FAILED),
    )
    general = next((code for kind, code in kinds if isinstance(error, kind)), Code.FAILED)
    code = error.code if isinstance(error, CniError) else general
    return {"cniVersion": version, "code": int(code), "msg": str(error)}


def _check_environment(command: str, environment: Mapping[str, str]) -> None:
    if command not in _NEEDS:
        found = f"is {command!r}" if command else "is not set"
        raise CniError(Code.INVALID_ENVIRONMENT, f"CNI_COMMAND {found}: set it to one of {', '.join(_NEEDS)}")
    missing = [name for name in _NEEDS[command] if not environment.get(name)]
    if missing:
        raise CniError(Code.INVALID_ENVIRONMENT, f"{command} needs {', '.join(missing)}: set them in the environment")
    if not _NEEDS[command]:
        return
    if not _IDENTIFIER.fullmatch(environment["CNI_CONTAINERID"]):
        raise CniError(Code.INVALID_ENVIRONMENT, f"CNI_CONTAINERID must be {_IDENTIFIER_RULE}")
    if not is_interface_name(environment["CNI_IFNAME"]):
        message = f"CNI_IFNAME is {environment['CNI_IFNAME']!r}: use 1 to 15 bytes without '/', ':', '%' or spaces"
        raise CniError(Code.INVALID_ENVIRONMENT, message)


def _check_version(command: str, version: object) -> None:
    if not isinstance(version, str) or version not in VERSIONS:
        raise CniError(Code.INCOMPATIBLE_VERSION, f"cniVersion is {version!r}: use one of {', '.join(VERSIONS)}")
    if version < _SINCE.get(command, ""):
        raise CniError(Code.INCOMPATIBLE_VERSION, f"{command} needs cniVersion {_SINCE[command]}, not {version}")


def _check_depth(document: str) -> None:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(document):
        first = document[token.start()]
        depth += (first in "[{") - (first in "]}")
        if depth > MAX_DEPTH:
            raise CniError(Code.UNDECODABLE, f"the network config is nested over {MAX_DEPTH} deep: flatten it")
