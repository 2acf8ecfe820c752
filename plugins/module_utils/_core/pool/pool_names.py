"""What a pool may be called, and the namespaces that lead to one."""

from __future__ import annotations

import re

from ..errors import InvalidInput
from .tags import DEFAULT_POOL

# It is also the name of a network under every runtime, of a file, and the value of a tag and a label.
_NAME = re.compile(r"[a-z]([a-z0-9_-]{0,30}[a-z0-9])?")
# A runtime takes each of these for a network or a mode of its own.
_OF_RUNTIMES = frozenset(
    {"bridge", "container", "host", "ingress", "lo", "none", "ns", "pasta", "pod", "podman", "private", "slirp4netns"}
)
# Nomad's rule. Kubernetes allows fewer.
_NAMESPACE = re.compile(r"[A-Za-z0-9-]{1,128}")


def parse(option: str, value: object) -> str:
    """The name of any pool, also of the default one."""
    name = value.strip() if isinstance(value, str) else ""
    if not _NAME.fullmatch(name):
        raise InvalidInput(
            f"{option} has {value!r:.60}, which is no name for a pool: use up to 32 small letters, digits, - and _, "
            "begin with a letter, and end with a letter or digit"
        )
    return name


def parse_new(option: str, value: object) -> str:
    """The name of a pool that is being declared."""
    name = parse(option, value)
    if name == DEFAULT_POOL:
        raise InvalidInput(f"{option} has {name}, which the other options describe: move its options up to them")
    if name in _OF_RUNTIMES:
        raise InvalidInput(f"{option} has {name}, which container runtimes use for themselves: choose another name")
    return name


def parse_namespace(option: str, value: object) -> str:
    """YAML reads `no` as false, and `010` as 8. Neither is guessed back."""
    if not isinstance(value, str):
        raise InvalidInput(f"{option} has {value!r:.60}, which is not text: put the namespace in quotes")
    if not _NAMESPACE.fullmatch(value.strip()):
        raise InvalidInput(f"{option} has {value!r:.60}: write a namespace's whole name, in letters, digits and -")
    return value.strip()
