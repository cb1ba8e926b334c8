"""A resident: it does its slow start-up work before any claim, and then answers one payload.

The payload is {"below": N}, and the result says how many primes there are below N.
"""

import json
import os
import socket
import time

LIMIT = 2_000_000


def sieve(limit: int) -> bytearray:
    """Stands in for loading a model, a data set or a large library."""
    is_prime = bytearray([0, 0]) + bytearray([1]) * (limit - 2)
    for number in range(2, int(limit**0.5) + 1):
        if is_prime[number]:
            is_prime[number * number :: number] = bytes(len(range(number * number, limit, number)))
    return is_prime


def main() -> None:
    is_prime = sieve(LIMIT)

    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ["AMPOULE_SOCKET"])
        lines = connection.makefile("rw", encoding="utf-8")

        # The cell can be claimed only after this line, and the next comes only after the claim.
        waiting_since = time.time()
        print(json.dumps({"type": "ready"}), file=lines, flush=True)
        activation = json.loads(lines.readline())

        below = activation["payload"]["below"]
        if not 0 <= below <= LIMIT:
            raise ValueError(f"below must be from 0 to {LIMIT}")
        result = {
            "primes": is_prime.count(1, 0, below),
            "lease_id": activation["lease_id"],
            "waiting_since": waiting_since,
        }
        print(json.dumps({"type": "result", "result": result}), file=lines, flush=True)


if __name__ == "__main__":
    main()
