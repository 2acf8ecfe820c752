"""A report for the browser: one file that holds its own data, style and script."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from dataclasses import dataclass

from .audit_json import Document


@dataclass(frozen=True)
class Page:
    """`markup` has the places @POLICY@, @STYLE@, @SCRIPT@ and @REPORT@."""

    markup: str
    style: str
    script: str


def html(document: Document, page: Page) -> bytes:
    """The script draws a page of rows at a time, as text. The policy lets nothing else run or load."""
    policy = f"default-src 'none'; style-src {_source(page.style)}; script-src {_source(page.script)}; img-src data:"
    parts = {
        "POLICY": policy,
        "STYLE": page.style,
        "SCRIPT": page.script,
        "REPORT": json.dumps(document, separators=(",", ":")).replace("<", "\\u003c"),
    }
    return re.sub(f"@({'|'.join(parts)})@", lambda place: parts[place[1]], page.markup).encode()


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
