"""The sysctl allowlist: one RE2 pattern a line, tried unanchored against each key as it was written."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import InvalidInput, MissingLibrary
from . import settings

# What Go's strings.TrimSpace takes off. Python's strip() takes four control characters more.
_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
# Every sysctl is named in ASCII, so a byte of another encoding can only be in a comment, where it does no harm.
DECODING_ERRORS = "backslashreplace"
_BOM = "\ufeff"
_NAME = re.compile(r"[A-Za-z0-9_./@-]+")
_WHOLE_NAME = re.compile(r"net(?:[./][A-Za-z0-9_@-]+)+")
# No sysctl's name holds a space, so a '#' after one starts a comment.
_COMMENT = re.compile(r"(?:^|\s)#.*")


@dataclass(frozen=True)
class Allowlist:
    patterns: tuple[str, ...]
    source: str  # where the patterns are, for messages

    def validate(self) -> None:
        self._compiled()

    def denied(self, keys: Sequence[str]) -> list[str]:
        compiled = self._compiled() if keys else []
        return [key for key in keys if not any(pattern.search(key) for pattern in compiled)]

    def enforce(self, keys: Sequence[str]) -> None:
        denied = self.denied(keys)
        if denied:
            bom = any(pattern.startswith(_BOM) for pattern in self.patterns)
            raise InvalidInput(
                f"the sysctl {', '.join(map(repr, denied))} is not allowed by {self.source}: "
                "add a pattern that matches the key as it is written, or leave the sysctl out"
                + (" (the file starts with a byte order mark, which disables its first line)" if bom else "")
            )

    def render(self) -> bytes:
        """No header: upstream would read it as a pattern."""
        return "".join(f"{pattern}\n" for pattern in self.patterns).encode(errors="surrogateescape")

    def advice(self) -> list[str]:
        found = []
        for pattern in self.patterns:
            if pattern.startswith(_BOM):
                found.append(f"{self.source} starts with a byte order mark, which disables its first line: remove it")
            elif pattern.startswith("#"):
                found.append(f"{pattern!r} in {self.source} is read as a pattern, not as a comment: remove it")
            elif not _is_anchored(pattern):
                found.append(
                    f"the pattern {pattern!r} is not anchored, so it allows every key that holds a match: "
                    "put ^ before and $ after each alternative"
                )
        return found

    def _compiled(self) -> list[Any]:
        if not self.patterns:
            return []
        try:
            import re2
        except ImportError as error:
            raise MissingLibrary("google-re2") from error
        options = re2.Options()
        options.log_errors = False
        compiled = []
        for pattern in self.patterns:
            try:
                compiled.append(re2.compile(pattern, options))
            except (re2.error, UnicodeError) as error:
                cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else "not UTF-8"
                message = f"{pattern!r} in {self.source} is not a valid RE2 pattern ({cause}): correct or remove it"
                raise InvalidInput(message) from error
        return compiled


def as_installed(content: bytes, source: str) -> Allowlist:
    """The file on a node, read as upstream reads it: it knows no comments, and a byte order mark is text."""
    lines = (line.strip(_SPACE) for line in content.decode(errors="surrogateescape").split("\n"))
    return Allowlist(tuple(line for line in lines if line), source)


def as_written(patterns: object, names: object, source: str) -> Allowlist:
    """What a user meant by patterns and by plain sysctl names, each a list or a file's text."""
    if patterns is None and names is None:
        raise InvalidInput(f"nothing is given for {source}: give patterns, src or sysctls; `patterns: []` allows none")
    found = [*_lines(patterns, source), *map(_exactly, _lines(names, source))]
    return Allowlist(tuple(dict.fromkeys(found)), source)


def as_mixed(entries: object, source: str) -> Allowlist:
    """One list of both. An entry that looks like a sysctl's name is one."""
    found = (_exactly(line) if _WHOLE_NAME.fullmatch(line) else line for line in _lines(entries, source))
    return Allowlist(tuple(dict.fromkeys(found)), source)


def _lines(given: object, source: str) -> list[str]:
    if given is None:
        return []
    texts = given if isinstance(given, (list, tuple)) else [given]
    found = []
    for text in texts:
        if not isinstance(text, str):
            raise InvalidInput(f"{text!r} in {source} is not a string: put it in quotes")
        if "\0" in text:
            raise InvalidInput(f"{source} is not text: save it as UTF-8")
        found += [_COMMENT.sub("", line).strip() for line in text.replace(_BOM, "").splitlines()]
    return [line for line in found if line]


def _exactly(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InvalidInput(f"{name!r} is not a plain sysctl name: correct it, or give it as a pattern")
    settings.path_of(name, settings.PLACEHOLDER)
    return "^" + name.replace(".", r"\.") + "$"


def _is_anchored(pattern: str) -> bool:
    """Whether each top-level alternative has both anchors."""
    bare = re.sub(r"^\(\?[a-zA-Z]+\)", "", pattern)
    bare = re.sub(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]", lambda m: {r"\A": "^", r"\z": "$"}.get(m[0], "x"), bare)
    groups = 1
    while groups:
        bare, groups = re.subn(r"\([^()]*\)", "x", bare)
    return all(branch.startswith("^") and branch.endswith("$") for branch in bare.split("|"))
