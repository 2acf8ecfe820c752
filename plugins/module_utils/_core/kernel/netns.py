"""Run code inside another network namespace."""

from __future__ import annotations

import ctypes
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InvalidInput, KernelError

_CLONE_NEWNET = 0x40000000
_NS_GET_NSTYPE = 0xB703
_OWN = "/proc/thread-self/ns/net"
_libc = ctypes.CDLL(None, use_errno=True)  # os.setns exists only from Python 3.12


def is_network_namespace(descriptor: int) -> bool:
    try:
        return fcntl.ioctl(descriptor, _NS_GET_NSTYPE) == _CLONE_NEWNET
    except OSError:
        return False


def is_current(descriptor: int) -> bool:
    return os.path.samestat(os.fstat(descriptor), os.stat(_OWN))


@contextmanager
def entered(descriptor: int) -> Iterator[None]:
    """Move the calling thread alone. New sockets and /proc/sys/net then belong to that namespace."""
    home = os.open(_OWN, os.O_RDONLY)
    try:
        _switch(descriptor)
        try:
            yield
        finally:
            _switch(home)
    finally:
        os.close(home)


@contextmanager
def throwaway() -> Iterator[int]:
    """A new namespace. It has no name, so it and its links end with this process, whatever happens."""
    with open(_OWN, "rb") as home, entered(home.fileno()):
        if _libc.unshare(_CLONE_NEWNET):
            code = ctypes.get_errno()
            raise KernelError(f"cannot create a network namespace: {os.strerror(code)}", code)
        descriptor = os.open(_OWN, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


class NoNamespace(InvalidInput):
    """The path leads to no network namespace."""


@contextmanager
def entered_by_path(path: str) -> Iterator[bool]:
    """Yields whether that is the namespace which the thread was in already."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError, ProcessLookupError) as error:
        raise NoNamespace(f"there is no network namespace at {path}: correct the name or path") from error
    except OSError as error:
        raise InvalidInput(f"cannot open the network namespace {path}: {error.strerror}") from error
    try:
        if not is_network_namespace(descriptor):
            raise NoNamespace(f"{path} is not a network namespace: give one, such as /proc/PID/ns/net")
        own = is_current(descriptor)
        with entered(descriptor):
            yield own
    finally:
        os.close(descriptor)


def _switch(descriptor: int) -> None:
    if _libc.setns(descriptor, _CLONE_NEWNET):
        code = ctypes.get_errno()
        raise KernelError(f"cannot enter the network namespace: {os.strerror(code)}", code)
