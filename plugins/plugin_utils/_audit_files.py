"""The reports on the controller's disk."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..module_utils._core.audit.report import formats, page, slices
from ..module_utils._core.audit.report.audit_json import Document
from ..module_utils._core.errors import InvalidInput
from ..module_utils._core.files import write_atomically

ASSETS = Path(__file__).parents[2] / "roles/audit/files"
SCHEMA = "audit.schema.json"
REPORT = "audit.json"
_STYLES = ("page.css", "phone.css", "print.css")
# They share one scope, and each uses only those before it until the last one starts the page.
_SCRIPTS = tuple(
    f"{name}.js"
    for name in ("elements", "search", "view", "listing", "report", "leases", "findings", "subnets", "nodes", "start")
)


def write(document: Document, folder: str) -> dict[str, Any]:
    """Returns the result of the task. All is rendered before the first file is replaced."""
    place = Path(folder).expanduser().absolute()
    parts = page.Page(_joined(["page.html"]), _joined(_STYLES), _joined(_SCRIPTS))
    lines = formats.summary(document)
    contents = {
        SCHEMA: (ASSETS / SCHEMA).read_bytes(),
        "audit.txt": "".join(f"{line}\n" for line in lines).encode(),
        "audit.xml": formats.junit(document),
        "audit.html": page.html(document, parts),
        REPORT: _as_json(document).encode(),
    }
    for name, content in contents.items():
        write_atomically(place / name, content)
    return {
        "changed": False,
        "passed": document["passed"],
        "totals": document["totals"],
        "dest": str(place),
        "summary": [*lines, "", f"Report: {place / 'audit.html'}"],
    }


def read(sources: Sequence[str], dest: str) -> list[Document]:
    """A source is a report, or a folder with reports at any depth. There, an earlier merge in `dest` is no slice."""
    merged = Path(dest).expanduser().resolve() / REPORT
    paths: dict[Path, None] = {}
    for source in (Path(each).expanduser().resolve() for each in sources):
        found = sorted(set(source.rglob(REPORT)) - {merged}) if source.is_dir() else [source]
        if not found:
            raise InvalidInput(f"there is no {REPORT} in or under {source}, apart from the merged one: name the slices")
        paths.update(dict.fromkeys(found))
    return [_load(path) for path in paths]


def _joined(names: Sequence[str]) -> str:
    return "\n".join((ASSETS / "page" / name).read_text(encoding="utf-8") for name in names)


def _load(path: Path) -> Document:
    try:
        return slices.checked(json.loads(path.read_bytes()), str(path))
    except OSError as error:
        raise InvalidInput(f"cannot read the slice {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is not JSON ({error}): copy that slice's {REPORT} again") from error


def _as_json(document: Document) -> str:
    """A line for each finding, node and subnet, which suits grep and diff."""

    def member(value: object) -> str:
        if isinstance(value, list) and value:
            return "[\n    " + ",\n    ".join(map(json.dumps, value)) + "\n  ]"
        return json.dumps(value)

    return "{\n" + ",\n".join(f'  "{key}": {member(value)}' for key, value in document.items()) + "\n}\n"
