"""What a self-test may have changed in EC2. Each entry is on disk before its call is made."""

from __future__ import annotations

import time
from dataclasses import asdict, dataclass, replace
from typing import Any

from .. import paths, stored_files
from ..files import write_atomically

TAG = "vpcnet:selftest"  # on the test's ENIs and security groups, with the id of the run


@dataclass(frozen=True)
class Journal:
    run: str
    instance_id: str
    written_at: float = 0.0
    has_eni: bool = False  # one with the run's tag may exist
    eni: str = ""  # its id, once EC2 has answered
    primary: str = ""  # the primary ENI, which may have `address`
    address: str = ""
    is_unanswered: bool = False  # the last call may still be on its way
    earlier_eni: str = ""  # one that the run made before `eni`
    groups: int = 0  # so many security groups with the run's tag may exist

    @property
    def is_clear(self) -> bool:
        return not (self.has_eni or self.address or self.groups)

    def with_note(self, **changes: Any) -> Journal:
        noted = replace(self, written_at=time.time(), **changes)
        if noted.is_clear:
            paths.SELFTEST_JOURNAL.unlink(missing_ok=True)
        else:
            write_atomically(paths.SELFTEST_JOURNAL, stored_files.render(asdict(noted)).encode(), 0o600)
        return noted


def load() -> Journal | None:
    def parse(found: Any) -> Journal:
        return Journal(**{name: value for name, value in found.items() if name != "format"})

    return stored_files.read(
        paths.SELFTEST_JOURNAL, parse, f"delete it, and any ENI or security group with the tag {TAG}"
    )
