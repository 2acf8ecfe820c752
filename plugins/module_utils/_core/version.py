"""The collection's version, for code that runs where galaxy.yml is not."""

from __future__ import annotations

VERSION = "0.2.0"
