"""Dataclasses as JSON: for the store, and for what a node and the controller send each other.

Each object names its record type under "@". cattrs would do this from the annotations, but Python 3.9 cannot evaluate
them.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class RecordType:
    """How the instances of one class are written, and read back."""

    name: str
    kind: type
    to_fields: Callable[[Any], Mapping[str, Any]]
    from_fields: Callable[[Mapping[str, Any]], Any]


def record_type(name: str, kind: type, fields: str) -> RecordType:
    """`fields` lists the written names. `written=attribute` marks one whose attribute has another name."""
    attributes = {field.split("=")[0]: field.split("=")[-1] for field in fields.split()}
    return RecordType(
        name,
        kind,
        lambda value: {written: getattr(value, attribute) for written, attribute in attributes.items()},
        lambda found: kind(**{attributes[written]: item for written, item in found.items()}),
    )


def extended(record: RecordType, names: str) -> RecordType:
    """With further attributes, each of which is written only where it differs from its default."""
    defaults = {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in dataclasses.fields(record.kind)
        if field.name in names.split()
    }

    def to_fields(value: Any) -> Mapping[str, Any]:
        added = {name: getattr(value, name) for name, default in defaults.items() if getattr(value, name) != default}
        return {**record.to_fields(value), **added}

    def from_fields(found: Mapping[str, Any]) -> Any:
        value = record.from_fields({name: item for name, item in found.items() if name not in defaults})
        added = {name: item for name, item in found.items() if name in defaults}
        return dataclasses.replace(value, **added) if added else value

    return RecordType(record.name, record.kind, to_fields, from_fields)


def transient(*kinds: type) -> list[RecordType]:
    """Record types that follow the code's own names. Use them only where the same release writes and reads."""
    return [record_type(kind.__name__, kind, " ".join(f.name for f in dataclasses.fields(kind))) for kind in kinds]


class Codec:
    """Every JSON array is read back as a tuple. Of record types with one name, the last is the one that reads."""

    def __init__(self, record_types: Iterable[RecordType]) -> None:
        self._by_kind = {each.kind: each for each in record_types}
        self._by_name = {each.name: each for each in self._by_kind.values()}

    def dumps(self, value: object) -> str:
        return json.dumps(self.encode(value), separators=(",", ":"))

    def loads(self, text: str) -> Any:
        """Raises ValueError for anything that dumps() did not write."""
        try:
            return self.decode(json.loads(text))
        except (KeyError, TypeError, RecursionError) as error:
            raise ValueError(f"not a known record: {error}") from error

    def encode(self, value: Any) -> Any:
        if record := self._by_kind.get(type(value)):
            return {"@": record.name, **{name: self.encode(item) for name, item in record.to_fields(value).items()}}
        if isinstance(value, dict):
            # A mapping is wrapped, because one of its own keys, such as an EC2 tag, may be "@".
            return {"@": "", "items": {key: self.encode(item) for key, item in value.items()}}
        return [self.encode(item) for item in value] if isinstance(value, (tuple, list)) else value

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(self.decode, value))
        if not isinstance(value, dict):
            return value
        if not value["@"]:
            return {key: self.decode(item) for key, item in dict(value["items"]).items()}
        fields = {key: self.decode(item) for key, item in value.items() if key != "@"}
        return self._by_name[value["@"]].from_fields(fields)
