# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""From pool_simulate's arguments to its result. Every key of the result is public."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..module_utils._core import files
from ..module_utils._core.errors import InvalidInput
from ..module_utils._core.pool import settings
from ..module_utils._core.pool.planning import dry_run, targets
from ..module_utils._core.pool.snapshots import take_snapshots
from ..module_utils._core.pool.steps import Limits
from ..module_utils._core.pool.tags import DEFAULT_POOL
from ..module_utils._core.simulate import chart, instance_types
from ..module_utils._core.simulate import replay as simulator
from ..module_utils._core.simulate.trace import Container
from ..module_utils._glue.pool import SETTINGS

ARGUMENTS: dict[str, dict[str, Any]] = {
    **SETTINGS,
    "trace": {"type": "path", "required": True},
    "instance_type": {"type": "str"},
    "limits": {
        "type": "dict",
        "options": {
            "enis": {"type": "int", "required": True},
            "addresses_per_eni": {"type": "int", "required": True},
            "prefixes": {"type": "bool", "default": True},
        },
    },
    "pool": {"type": "str"},
    "compare": {"type": "list", "elements": "dict"},
    "svg": {"type": "path"},
}


def run(
    arguments: Mapping[str, Any], trace: Mapping[str, Sequence[Container]], svg: Path | None, *, check: bool
) -> dict[str, Any]:
    limits = _limits(arguments)
    pool = arguments.get("pool") or None
    candidates = _candidates(arguments, pool)
    drawn = _drawn_before(svg) if svg else b""
    replays = [(name, simulator.simulate(trace, limits, each, pool or DEFAULT_POOL)) for name, each in candidates]
    own = replays[0][1]
    result = {
        "changed": False,
        "nodes": len(trace),
        "starts": own.starts,
        **_measures(own),
        "comparison": [{"name": name, **_measures(replay)} for name, replay in replays],
        "warnings": [f"{name}: {warning}" for name, each in candidates for warning in _warnings(each, limits)],
    }
    if svg is None:
        return result
    drawing = chart.draw(replays).encode()
    if drawing != drawn:
        result.update(changed=True, diff={"prepared": f"{'redraw' if drawn else 'draw'} {svg}"})
        if not check:
            files.write_atomically(svg.resolve(), drawing)
    return {**result, "svg": str(svg)}


def _limits(arguments: Mapping[str, Any]) -> Limits:
    given = arguments["limits"]
    if given is None:
        return instance_types.limits_of(arguments["instance_type"] or "")
    enis, addresses = given["enis"], given["addresses_per_eni"]
    if not (1 <= enis <= 1000 and 2 <= addresses <= 1000):
        raise InvalidInput("limits is out of range: use 1 to 1000 for enis and 2 to 1000 for addresses_per_eni")
    return Limits(enis, addresses - 1, (enis,), given["prefixes"])


def _candidates(arguments: Mapping[str, Any], pool: str | None) -> list[tuple[str, settings.Settings]]:
    """The task's own settings, then each of `compare` laid over them. All are checked before any is replayed."""
    own = {name: arguments[name] for name in SETTINGS}
    found = [_candidate(dict(own), pool)]
    for number, entry in enumerate(arguments["compare"] or (), 1):
        try:
            found.append(_candidate(_laid_over(own, entry, pool or DEFAULT_POOL), pool))
        except InvalidInput as error:
            raise InvalidInput(f"entry {number} of compare: {error}") from None
    return found


def _laid_over(own: Mapping[str, Any], entry: Mapping[str, Any], pool: str) -> dict[str, Any]:
    """An option that each pool has for itself is meant for the one that is replayed."""
    if pool == DEFAULT_POOL:
        return {**own, **entry}
    of_pool = {name: value for name, value in entry.items() if name in settings.PoolSettings.__dataclass_fields__}
    options = {**own, **{name: value for name, value in entry.items() if name not in of_pool}}
    pools = settings.parse({name: options[name] for name in options if name != "name"}).as_options()["pools"]
    if pool in pools:
        pools[pool] = {name: value for name, value in {**pools[pool], **of_pool}.items() if value is not None}
    return {**options, "pools": pools}


def _candidate(options: dict[str, Any], pool: str | None) -> tuple[str, settings.Settings]:
    name = options.pop("name", None)
    parsed = settings.parse(options)
    known = ", ".join(parsed.pools)
    if pool is None and parsed.named_pools:
        raise InvalidInput(f"pools is set, and a trace does not say whose it is: set pool to one of {known}")
    if pool is not None and pool not in parsed.pools:
        raise InvalidInput(f"pool is {pool!r:.40}: choose one of {known}, or add it to pools")
    return str(name) if name not in (None, "") else _in_words(parsed, pool or DEFAULT_POOL), parsed


def _in_words(parsed: settings.Settings, pool: str) -> str:
    """The options of the node and of this pool that are not at their defaults."""
    replayed = parsed.pools[pool]
    options = replace(parsed, pools={DEFAULT_POOL: replayed}).as_options()
    defaults = settings.Settings().as_options()
    words = [f"{key}: {value}" for key, value in options.items() if value != defaults[key]]
    if replayed.auto and replayed.policy is None:
        words.insert(0, "policy: auto")
    return ", ".join(words)


def _warnings(given: settings.Settings, limits: Limits) -> list[str]:
    snapshots = take_snapshots(dry_run.new_node_pool(limits), given, 0).values()
    return settings.overridden(given) + [warning for each in snapshots for warning in targets.beyond_capacity(each)]


def _measures(replay: simulator.Replay) -> dict[str, float]:
    return {
        "idle_per_node": round(replay.idle_per_node, 2),
        "calls_per_1000_starts": round(replay.calls_per_1000_starts, 1),
        "waited_percent": round(replay.waited_percent, 3),
        "mean_wait_seconds": round(replay.mean_wait, 2),
        "longest_wait_seconds": round(replay.longest_wait, 2),
        "unserved_percent": round(100 * replay.unserved / replay.starts, 3),
    }


def _drawn_before(svg: Path) -> bytes:
    """Refuses a file that is no SVG, such as the trace itself."""
    try:
        content = svg.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise InvalidInput(f"cannot use {svg} for svg ({error.strerror}): name a file to write") from None
    if content and b"<svg" not in content[:4096]:
        raise InvalidInput(f"{svg} exists and is not an SVG: name another file in svg")
    return content
