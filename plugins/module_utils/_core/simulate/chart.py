"""Addresses held against addresses used, as an SVG with one panel for each replay.

Two areas and their axes do not justify asking for matplotlib on the controller.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from html import escape

from .replay import Replay

_WIDTH, _PANEL, _TOP = 900, 230, 44
_LEFT, _PLOT_WIDTH, _PLOT_TOP, _PLOT_HEIGHT = 60, 810, 48, 150
_COLUMNS = 405
_HELD, _USED = "#f0b35c", "#1f5f99"
_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def draw(replays: Sequence[tuple[str, Replay]]) -> str:
    """`replays` are of one trace, each with its name. All panels share their scales."""
    seconds = max(samples[-1].at for samples in replays[0][1].samples) or 1.0
    curves = [_curves(replay, seconds) for name, replay in replays]
    highest = max(1.0, *(max(held) for held, used in curves))
    step = _round_step(highest / 4)
    top = step * math.ceil(highest / step)
    height = _TOP + _PANEL * len(replays)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}" '
        'role="img" font-family="sans-serif" font-size="12" fill="#222">',
        "<title>Addresses held against addresses used</title>",
        f'<rect width="{_WIDTH}" height="{height}" fill="#fff"/>',
        *_legend(len(replays[0][1].samples)),
    ]
    for number, ((name, replay), (held, used)) in enumerate(zip(replays, curves)):
        parts.append(f'<g transform="translate({_LEFT} {_TOP + _PANEL * number})">')
        parts += [*_heading(name, replay), _area(held, top, _HELD), _area(used, top, _USED)]
        parts += [*_address_axis(top, step), *_time_axis(seconds), "</g>"]
    return "\n".join([*parts, "</svg>", ""])


def _curves(replay: Replay, seconds: float) -> tuple[list[float], list[float]]:
    """Held and used on all nodes together, averaged over the time of each column."""
    held, used = [0.0] * _COLUMNS, [0.0] * _COLUMNS
    for samples in replay.samples:
        ends = [sample.at for sample in samples[1:]] or [seconds]
        for sample, end in zip(samples, ends):
            left, right = sample.at / seconds * _COLUMNS, end / seconds * _COLUMNS
            for column in range(int(left), min(_COLUMNS, math.ceil(right))):
                share = min(right, column + 1) - max(left, column)
                held[column] += share * sample.held
                used[column] += share * sample.used
    return held, used


def _legend(nodes: int) -> Iterator[str]:
    where = "one node" if nodes == 1 else f"{nodes} nodes together"
    yield f'<text x="{_LEFT}" y="26" font-size="16" font-weight="bold">Addresses of {where}</text>'
    for x, colour, label in ((650, _USED, "used"), (730, _HELD, "held but not used")):
        yield f'<rect x="{x}" y="15" width="12" height="12" fill="{colour}"/><text x="{x + 17}" y="26">{label}</text>'


def _heading(name: str, replay: Replay) -> Iterator[str]:
    printable = "".join(character if character.isprintable() else " " for character in name)
    yield f'<text y="18" font-size="14" font-weight="bold">{escape(printable)}</text>'
    yield (
        f'<text y="35">{replay.idle_per_node:.1f} idle per node, {replay.calls_per_1000_starts:,.0f} EC2 writes '
        f"per 1,000 starts, {replay.waited_percent:.2f}% of starts waited</text>"
    )


def _area(values: Sequence[float], top: float, colour: str) -> str:
    base = _PLOT_TOP + _PLOT_HEIGHT
    stairs = "".join(f"V{base - value / top * _PLOT_HEIGHT:.1f}h{_PLOT_WIDTH // _COLUMNS}" for value in values)
    return f'<path fill="{colour}" d="M0 {base}{stairs}V{base}z"/>'


def _address_axis(top: int, step: int) -> Iterator[str]:
    for value in range(0, top + 1, step):
        y = _PLOT_TOP + _PLOT_HEIGHT * (1 - value / top)
        yield f'<path stroke="#000" stroke-opacity="0.15" d="M0 {y:.1f}h{_PLOT_WIDTH}"/>'
        yield f'<text x="-6" y="{y + 4:.1f}" text-anchor="end">{value:,}</text>'


def _time_axis(seconds: float) -> Iterator[str]:
    size, unit = next((each for each in _UNITS if seconds >= 4 * each[0]), _UNITS[-1])
    for value in range(0, int(seconds / size) + 1, _round_step(seconds / size / 10)):
        x = value * size / seconds * _PLOT_WIDTH
        yield f'<text x="{x:.1f}" y="{_PLOT_TOP + _PLOT_HEIGHT + 16}" text-anchor="middle">{value} {unit}</text>'


def _round_step(least: float) -> int:
    steps = (digit * int(10**power) for power in itertools.count() for digit in (1, 2, 5))
    return next(step for step in steps if step >= least)
