"""Enter the namespace that a caller names."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ...errors import InvalidInput
from ...kernel import netns


class NoNamespace(InvalidInput):
    """The path leads to no network namespace."""


@contextmanager
def entered(path: str) -> Iterator[bool]:
    """Yields whether that is the namespace which the thread was in already."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError, ProcessLookupError) as error:
        raise NoNamespace(f"there is no network namespace at {path}: correct the name or path") from error
    except OSError as error:
        raise InvalidInput(f"cannot open the network namespace {path}: {error.strerror}") from error
    try:
        if not netns.is_network_namespace(descriptor):
            raise NoNamespace(f"{path} is not a network namespace: give one, such as /proc/PID/ns/net")
        own = netns.is_current(descriptor)
        with netns.entered(descriptor):
            yield own
    finally:
        os.close(descriptor)
