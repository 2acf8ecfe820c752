"""Write a classic BPF program with names for the places that it jumps to."""

from __future__ import annotations

import struct

_LOADS = {4: 0x20, 2: 0x28, 1: 0x30}  # by size, from a fixed offset
_FROM_INDEX = 0x20  # added to one of these, it counts the offset from the index register
_LOAD_HEADER_LENGTH, _JUMP, _JUMP_IF_EQUAL, _JUMP_IF_SET, _AND, _RETURN = 0xB1, 0x05, 0x15, 0x45, 0x54, 0x06
_INSTRUCTION = struct.Struct("=HBBI")


class Program:
    """A jump goes forward only. Where it names no place, it goes on with the next instruction."""

    def __init__(self) -> None:
        self._instructions: list[tuple[int, str, str, int]] = []
        self._places: dict[str, int] = {}

    def place(self, name: str) -> None:
        self._places[name] = len(self._instructions)

    def load(self, offset: int, size: int, *, mask: int = 0, after_header: bool = False) -> None:
        """A packet that is too short ends the program with 0."""
        self._add(_LOADS[size] + (_FROM_INDEX if after_header else 0), offset)
        if mask:
            self._add(_AND, mask)

    def measure_ipv4_header(self, offset: int) -> None:
        """For the loads `after_header`."""
        self._add(_LOAD_HEADER_LENGTH, offset)

    def if_equal(self, value: int, *, then: str = "", otherwise: str = "") -> None:
        self._add(_JUMP_IF_EQUAL, value, then, otherwise)

    def if_any_set(self, bits: int, *, then: str = "", otherwise: str = "") -> None:
        self._add(_JUMP_IF_SET, bits, then, otherwise)

    def jump(self, place: str) -> None:
        self._add(_JUMP, 0, place)

    def end(self, result: int) -> None:
        self._add(_RETURN, result)

    def assembled(self) -> bytes:
        parts = []
        for following, (code, then, otherwise, value) in enumerate(self._instructions, 1):
            if_true, if_false = (self._places[name] - following if name else 0 for name in (then, otherwise))
            if code == _JUMP:
                parts.append(_INSTRUCTION.pack(code, 0, 0, if_true))
            else:
                parts.append(_INSTRUCTION.pack(code, if_true, if_false, value))
        return b"".join(parts)

    def _add(self, code: int, value: int, then: str = "", otherwise: str = "") -> None:
        self._instructions.append((code, then, otherwise, value))
