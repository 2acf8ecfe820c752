"""The one exception family. Each entry point translates it once; a message names the cause and the remedy."""

from __future__ import annotations


class VpcnetError(Exception):
    """A failure that the user can act on."""


class InvalidInput(VpcnetError):
    """Settings, a file or a request that cannot be right."""


class MissingLibrary(VpcnetError):
    """A library that the runtime role installs is not on this host."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"the Python library {name} is missing: on a node, run the role vpcnet.cni.runtime; "
            "on the controller, install it with pip"
        )
        self.library = name


class KernelError(VpcnetError):
    """The kernel refused a change."""

    def __init__(self, message: str, errno: int = 0) -> None:
        super().__init__(message)
        self.errno = errno


class AlreadyAttached(VpcnetError):
    """The container has that interface already."""


class NotAttached(VpcnetError):
    """The container has no lease."""


class NotReady(VpcnetError):
    """The agent cannot serve a start now, but may later."""


class LockHeld(VpcnetError):
    """Another process has the pass lock."""


class StoreError(VpcnetError):
    """The pool's store cannot be read or written."""


class StoreDamaged(StoreError):
    """The store's file is not a sound database."""


class NoAddress(VpcnetError):
    """Nothing is ready. `reason` is one of the public reasons, such as at_capacity."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(f"no address is ready ({reason}): {detail}")
        self.reason = reason
        self.detail = detail


class DamagedFile(InvalidInput):
    """A file that we stored no longer holds what its format says."""


class NewerFormat(StoreError):
    """A stored file has a format version that this release does not know. Such a file is never replaced."""
