"""What Linux accepts as the name of a link."""

from __future__ import annotations

NAME_RULE = "use 1 to 15 bytes without '/', ':', '%' or spaces"

FIRST_INTERFACE = "eth0"  # what runtimes call a container's link to its first network


def is_interface_name(name: str) -> bool:
    """The kernel's rule, less '%', which it would expand as a pattern."""
    return (
        name.isprintable()
        and 0 < len(name.encode()) < 16
        and name not in (".", "..")
        and not any(character in "/:% " for character in name)
    )
