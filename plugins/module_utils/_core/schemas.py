"""Check a document from outside against its JSON Schema, and say where it is wrong and why.

Where jsonschema's own words would not help, a part of a schema gives ours under the keyword `refusal`, in which
`{value}` stands for what was found.
"""

from __future__ import annotations

import itertools
import reprlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .errors import InvalidInput, MissingLibrary

if TYPE_CHECKING:
    from jsonschema import ValidationError

_MOST_FAULTS = 10
_LONGEST_VALUE = 100


def check(document: Any, schema: Mapping[str, Any], name: str, remedy: str = "correct it") -> None:
    """`name` is what the user knows the document by, such as its file."""
    try:
        # The import takes 0.1 s or more. Releases before 4.0 lack this class, and so count as missing.
        from jsonschema import Draft202012Validator
    except ImportError as error:
        raise MissingLibrary("jsonschema") from error
    every_fault = Draft202012Validator(schema).iter_errors(document)
    faults = list(itertools.islice(every_fault, _MOST_FAULTS + 1))
    if not faults:
        return
    shown = sorted(faults[:_MOST_FAULTS], key=lambda fault: fault.json_path)
    listed = [_in_words(fault) for fault in shown]
    if len(faults) > _MOST_FAULTS:
        listed.append("and more")
    raise InvalidInput(f"{name} is not valid ({'; '.join(listed)}): {remedy}")


def _in_words(fault: ValidationError) -> str:
    whole = repr(fault.instance)
    value = whole if len(whole) <= _LONGEST_VALUE else reprlib.repr(fault.instance)[:_LONGEST_VALUE]
    if isinstance(fault.schema, Mapping) and "refusal" in fault.schema:
        cause = str(fault.schema["refusal"]).format(value=value)
    else:
        cause = fault.message.replace(whole, value, 1)
    place = fault.json_path.removeprefix("$").removeprefix(".")
    return f"{place}: {cause}" if place else cause
