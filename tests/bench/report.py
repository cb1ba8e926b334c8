"""Figures, how they compare, and the table that shows them."""

import math
import os
import platform
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

KIB = 1024
MIB = 1024 * KIB


@dataclass(frozen=True)
class Reach:
    text: str
    is_reached: bool


@dataclass(frozen=True)
class Row:
    measure: str
    figure: str
    baseline: str = ""
    ratio: str = ""
    reach: Reach | None = None

    def cells(self) -> list[str]:
        verdict = [self.reach.text, "yes" if self.reach.is_reached else "NO"] if self.reach else []
        return [self.measure, self.figure, self.baseline, self.ratio, *(verdict or ["", ""])]


def at_most(value: float, limit: float, unit: str = "x") -> Reach:
    return Reach(f"<= {limit:g}{unit}", value <= limit)


def at_least(value: float, limit: float, unit: str = "x") -> Reach:
    return Reach(f">= {limit:g}{unit}", value >= limit)


def percentile(samples: Sequence[float], percent: int) -> float:
    """By nearest rank, so it is always one of the samples."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


def p50(samples: Sequence[float]) -> float:
    return percentile(samples, 50)


def p99(samples: Sequence[float]) -> float:
    return percentile(samples, 99)


def spread(times: Sequence[float]) -> str:
    scale, unit = (1, "s") if p50(times) >= 1 else (1000, "ms")
    return f"{p50(times) * scale:.2f} / {p99(times) * scale:.2f} {unit}"


def ratios(above: Sequence[float], below: Sequence[float]) -> str:
    return f"{p50(above) / p50(below):.2f} / {p99(above) / p99(below):.2f}"


def slower(measure: str, ours: Sequence[float], baseline: Sequence[float], limit: float) -> Row:
    """A time that may be at most `limit` times its baseline's."""
    reach = at_most(p50(ours) / p50(baseline), limit)
    return Row(measure, spread(ours), spread(baseline), ratios(ours, baseline), reach)


def quicker(measure: str, ours: Sequence[float], baseline: Sequence[float], limit: float) -> Row:
    """A time that must be at least `limit` times quicker than its baseline's."""
    reach = at_least(p50(baseline) / p50(ours), limit, "x quicker")
    return Row(measure, spread(ours), spread(baseline), ratios(baseline, ours), reach)


def table(rows: Sequence[Row]) -> str:
    lines = [["Measure", "Figure", "Baseline", "Ratio", "Reach", "Reached"]]
    lines += [row.cells() for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1024 * MIB)
    command = ["findmnt", "--noheadings", "--output=FSTYPE", "--target", tempfile.gettempdir()]
    file_system = subprocess.check_output(command, text=True).split()[-1]
    return (
        f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}, "
        f"{memory:.0f} GiB, Linux {platform.release()}, stores on {file_system}"
    )
