"""Reads the memory of a process that a test has started, and searches it for private keys."""

import functools
import re
from pathlib import Path

import pytest

P256_PRIME = 2**256 - 2**224 + 2**192 + 2**96 - 1
P256_BASE = (
    0x6B17D1F2E12C4247F8BCE6E563A440F277037D812DEB33A0F4A13945D898C296,
    0x4FE342E2FE1A7F9B8EE7EB4A7C0F9E162BCE33576B315ECECBB6406837BF51F5,
)


def add_points(a, b):
    if a is None or b is None:
        return a or b
    rise, run = (3 * a[0] ** 2 - 3, 2 * a[1]) if a == b else (b[1] - a[1], b[0] - a[0])
    slope = rise * pow(run, -1, P256_PRIME)
    x = (slope**2 - a[0] - b[0]) % P256_PRIME
    return x, (slope * (a[0] - x) - a[1]) % P256_PRIME


@functools.cache
def multiples_by_byte():
    """For each place of a little-endian scalar, the base point times each value of that byte."""
    table, unit = [], P256_BASE
    for _ in range(32):
        row = [None]
        for _ in range(256):
            row.append(add_points(row[-1], unit))
        table.append(row)
        unit = row[256]
    return table


def writable_memory(pid):
    """Each region that the process could have written to."""
    regions = []
    try:
        spans = re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE)
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            for start, end in spans:
                memory.seek(int(start, 16))
                regions.append(memory.read(int(end, 16) - int(start, 16)))
    except PermissionError:
        pytest.skip("only root can read a non-dumpable process")
    return regions


def holds_private_key(regions, public):
    """Tries each aligned run of 32 random-looking bytes, in both byte orders, as the P-256 key
    of a certificate or a point that is among the public bytes."""
    runs = {region[at : at + 32] for region in regions for at in range(0, len(region) - 31, 8)}
    for run in (run for run in runs if len(set(run)) >= 20 and not run.isascii()):
        for scalar in (run, run[::-1]):
            point = None
            for row, byte in zip(multiples_by_byte(), scalar, strict=True):
                point = add_points(point, row[byte])
            if point[0].to_bytes(32, "big") in public:
                return True
    return False
