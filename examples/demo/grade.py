"""Runs in a cell: grades the answer on standard input, which must define median(numbers)."""

import sys
from typing import Any

CASES = [([7], 7), ([9, 1, 5], 5), ([4, 1, 3, 2], 2.5)]

answer: dict[str, Any] = {}
exec(sys.stdin.read(), answer)
for numbers, expected in CASES:
    got = answer["median"](list(numbers))
    if got != expected:
        print(f"median({numbers}) gave {got}, not {expected}")
        sys.exit(1)
print(f"all {len(CASES)} cases are right")
