"""Synthetic traces, as CSV text. The same arguments give the same trace."""

import random

HOUR, DAY = 3600, 86400


def daily_peak(seed=1, *, nodes=10, days=3, gap=240, peak_gap=45):
    """Single starts, which come faster for two hours a day."""
    chance = random.Random(seed)
    rows = []
    for node in range(nodes):
        now = 0.0
        while now < days * DAY:
            rows.append((node, round(now), round(now + chance.lognormvariate(7.3, 1.6))))
            now += chance.expovariate(1 / (peak_gap if 9 * HOUR <= now % DAY < 11 * HOUR else gap))
    return as_csv(rows)


def ci_bursts(seed=1, *, nodes=10, days=1, gap=900, sizes=(1, 1, 2, 4, 8, 20, 40), per_second=4):
    """Batches of short jobs."""
    chance = random.Random(seed)
    rows = []
    for node in range(nodes):
        now = 0.0
        while (now := now + chance.expovariate(1 / gap)) < days * DAY:
            for number in range(chance.choice(sizes)):
                start = now + number / per_second
                rows.append((node, round(start, 2), round(start + min(2 * HOUR, chance.lognormvariate(5.3, 1.2)), 2)))
    return as_csv(rows)


def slow_starts(seed=1, *, nodes=10, days=7, gap=1800):
    """Services: single starts, which live for about six hours."""
    chance = random.Random(seed)
    rows = []
    for node in range(nodes):
        now = 0.0
        while (now := now + chance.expovariate(1 / gap)) < days * DAY:
            rows.append((node, round(now), round(now + chance.lognormvariate(10, 1))))
    return as_csv(rows)


def as_csv(rows):
    return "node,start,end\n" + "".join(f"n{node},{start},{end}\n" for node, start, end in rows)
