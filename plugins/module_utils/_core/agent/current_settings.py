"""The settings that the agent and its reconcile process work by."""

from __future__ import annotations

import logging
from contextlib import suppress

from .. import paths
from ..errors import InvalidInput, VpcnetError
from ..node.session import Session
from ..pool.settings import Settings
from ..store import settings_file

log = logging.getLogger("vpcnet")

_LAST_GOOD = paths.RUN_DIR / "last-good-pool.json"


def read(session: Session) -> tuple[Settings, InvalidInput | None]:
    """While the file has a mistake, the last good settings of this boot, and that mistake."""
    try:
        return session.settings(), None
    except InvalidInput as error:
        last_good = settings_file.load(_LAST_GOOD)
        if last_good is None:
            raise
        return last_good, error


class CurrentSettings:
    """The agent's copy, read again when the file changes. Beside aws-node it gives none, so no work is done."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._known: tuple[object, Settings] | None = None

    def __call__(self) -> Settings:
        if conflict := self._session.aws_node.seen_conflict:
            raise VpcnetError(conflict)
        stamp, known = self._session.settings_stamp(), self._known
        if known is None or known[0] != stamp:
            settings, mistake = read(self._session)
            if mistake:
                log.error("%s; the settings from before still hold", mistake)
            else:
                with suppress(VpcnetError):  # a full /run must not stop containers
                    settings_file.save(_LAST_GOOD, settings)
            known = self._known = (stamp, settings)
        return known[1]
