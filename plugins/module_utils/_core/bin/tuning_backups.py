"""The link attributes that vpcnet-tuning puts back on DEL.

File names and keys are upstream's, so either plugin can undo the other's ADD. Upstream ignores the key `vpcnet`.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import files, stored_files
from ..errors import InvalidInput, VpcnetError
from ..runtimes.cni.protocol import Request
from ..tuning import precedence
from ..tuning.settings import Tuning

_DEFAULT_FOLDER = "/run/cni/tuning"


def exist(request: Request) -> bool:
    try:
        return os.path.exists(_path(request))
    except InvalidInput:
        return False  # No ADD could save anything there.


def load(request: Request) -> Tuning:
    return stored_files.read(_path(request), _parse, "run DEL to drop it", version_of=_version) or Tuning()


def save(request: Request, originals: Tuning) -> None:
    if not originals:
        discard(request)
        return
    document = {name.replace("txqlen", "txQLen"): value for name, value in originals.attributes.items()}
    document["vpcnet"] = {"format": stored_files.VERSION, "network": request.network}
    files.write_atomically(_path(request), json.dumps(document).encode(), 0o600)


def discard(request: Request) -> None:
    if exist(request):
        _path(request).unlink(missing_ok=True)


def collect(request: Request) -> None:
    """Networks share the folder, so only a file that names this network may go."""
    valid = {f"{container}_{ifname}.json" for container, ifname in request.valid_attachments()}
    for path in _folder(request).glob("*.json"):
        with suppress(VpcnetError):
            network = stored_files.read(path, lambda saved: saved["vpcnet"]["network"], "", version_of=_version)
            if network == request.network and path.name not in valid:
                path.unlink(missing_ok=True)


def _version(saved: Any) -> object:
    """A file that upstream's plugin wrote has no version."""
    return saved.get("vpcnet", {}).get("format", stored_files.VERSION)


def _parse(saved: Any) -> Tuning:
    return Tuning(
        mac=precedence.field(saved, "mac", str) or None,
        mtu=precedence.field(saved, "mtu", int) or None,
        promisc=precedence.field(saved, "promisc", bool),
        allmulti=precedence.field(saved, "allmulti", bool),
        txqlen=precedence.field(saved, "txQLen", int),
    )


def _path(request: Request) -> Path:
    return _folder(request) / f"{request.container_id}_{request.ifname}.json"


def _folder(request: Request) -> Path:
    folder = precedence.field(request.config, "dataDir", str) or _DEFAULT_FOLDER
    if not folder.isprintable():
        raise InvalidInput(f"dataDir is {folder!r}: it must be the path of a directory")
    return Path(folder)
