"""Whether the node must be upgraded before this release may write anything on it."""

from __future__ import annotations

from contextlib import suppress

from ... import paths, stored_files
from ...errors import VpcnetError
from ...version import NODE_FORMAT
from ..integrity import MANIFEST

IN_WORDS = "upgrade the code and the files of an earlier release, and restart its agent"


def is_due() -> bool:
    """It has an earlier release, or an upgrade was cut off. A damaged release is not upgraded but installed again."""
    if paths.UPGRADING.exists():
        return True
    with suppress(VpcnetError):
        found = stored_files.read(paths.CURRENT / MANIFEST, lambda manifest: int(manifest.get("node_format", 0)), "")
        return found is not None and found < NODE_FORMAT
    return False
