"""Print plain lines for the operator. The module debug would print a list in quotes."""

from __future__ import annotations

from collections.abc import Iterable

from ansible import constants
from ansible.utils.display import Display


def show(lines: Iterable[str]) -> None:
    # A program may be reading the standard output.
    is_json = "json" in str(constants.config.get_config_value("DEFAULT_STDOUT_CALLBACK"))
    Display().display("\n".join(lines), stderr=is_json)
