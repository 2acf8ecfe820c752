"""Dataclasses as JSON: for the store, and for what a node and the controller send each other.

Each object names its record type under "@". cattrs would do this from the annotations, but Python 3.9 cannot evaluate
them.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable
from typing import Any


class Codec:
    """The names of the classes and of their fields are those in the JSON. Every array is read back as a tuple."""

    def __init__(self, kinds: Iterable[type]) -> None:
        self._fields = {kind: [field.name for field in dataclasses.fields(kind)] for kind in kinds}
        self._kinds = {kind.__name__: kind for kind in self._fields}

    def dumps(self, value: object) -> str:
        return json.dumps(self.encode(value), separators=(",", ":"))

    def loads(self, text: str) -> Any:
        """Raises ValueError for anything that dumps() did not write."""
        try:
            return self.decode(json.loads(text))
        except (KeyError, TypeError, RecursionError) as error:
            raise ValueError(f"not a known record: {error}") from error

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in self._fields:
            return {"@": kind.__name__, **{name: self.encode(getattr(value, name)) for name in self._fields[kind]}}
        if isinstance(value, dict):
            # A mapping is wrapped, because one of its own keys, such as an EC2 tag, may be "@".
            return {"@": "", "items": {key: self.encode(item) for key, item in value.items()}}
        if isinstance(value, (tuple, list)):
            return [self.encode(item) for item in value]
        return value

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(self.decode, value))
        if not isinstance(value, dict):
            return value
        if not value["@"]:
            return {key: self.decode(item) for key, item in dict(value["items"]).items()}
        fields = {key: self.decode(item) for key, item in value.items() if key != "@"}
        return self._kinds[value["@"]](**fields)
