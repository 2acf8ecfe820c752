"""The JSON that a runtime sends, within the limits that hold at every front door."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from .errors import InvalidInput

MAX_BYTES = 1 << 20
MAX_DEPTH = 64
IDENTIFIER = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.\-]*")
IDENTIFIER_RULE = "a letter or digit followed by letters, digits, '_', '.' and '-'"

_LONGEST_IDENTIFIER = 100  # two of them and an interface's name must fit into a link's alias
_KINDS = {str: "a string", int: "a whole number", bool: "true or false", dict: "an object", list: "a list"}
# A string that never closes runs to the end, so that no input makes the scan start over.
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]+|\\.?)*"?|[\[\]{}]', re.DOTALL)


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


def decode(data: bytes, what: str, remedy: str) -> JsonObject:
    if len(data) > MAX_BYTES:
        raise InvalidInput(f"{what} is over 1 MiB: shorten it")
    try:
        document = data.decode("utf-8-sig")
        _check_depth(document, what)
        found = json.loads(document, object_pairs_hook=JsonObject.from_pairs)
    except ValueError as error:
        raise InvalidInput(f"{what} is not valid JSON ({error}): {remedy}") from error
    if not isinstance(found, JsonObject):
        raise InvalidInput(f"{what} must be a JSON object: {remedy}")
    return found


def spellings(holder: Mapping[str, Any], name: str, kind: type) -> dict[str, Any]:
    """As Go decodes: the case of a name does not matter, and null is the same as absent."""
    found = {key: value for key, value in holder.items() if key.lower() == name.lower() and value is not None}
    for key, value in found.items():
        if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
            raise InvalidInput(f"{key} is {value!r:.60}: it must be {_KINDS[kind]}")
    return found


def field(holder: Mapping[str, Any], name: str, kind: type) -> Any:
    """The last spelling wins. What is absent is the empty value."""
    return [kind(), *spellings(holder, name, kind).values()][-1]


def items(holder: Mapping[str, Any], name: str, kind: type) -> list[Any]:
    listed: list[Any] = field(holder, name, list)
    if not all(isinstance(each, kind) for each in listed):
        raise InvalidInput(f"{name} is {listed!r:.60}: each entry must be {_KINDS[kind]}")
    return listed


def identifier(holder: Mapping[str, Any], name: str) -> str:
    value: str = field(holder, name, str)
    if len(value) > _LONGEST_IDENTIFIER or not IDENTIFIER.fullmatch(value):
        raise InvalidInput(f"{name} is {value!r:.60}: use {IDENTIFIER_RULE}, and at most {_LONGEST_IDENTIFIER}")
    return value


def label(name: str) -> str:
    """A container's name, if it is fit to show."""
    return name[:320] if name.isprintable() else ""


def _check_depth(document: str, what: str) -> None:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(document):
        first = document[token.start()]
        depth += (first in "[{") - (first in "]}")
        if depth > MAX_DEPTH:
            raise InvalidInput(f"{what} is nested over {MAX_DEPTH} deep: flatten it")
