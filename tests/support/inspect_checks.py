"""Inspect's own conformance checks for a sandbox provider, run on the server in AMPOULE_URL."""

import asyncio

from ampoule.inspect_sandbox import AmpouleSandbox
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox import self_check

# Each begins by adding a user as root, and a cell has no root.
NEED_ROOT = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}


async def _run_checks():
    environments = await AmpouleSandbox.sample_init("self_check", None, {})
    sandbox = environments["default"]
    outcomes = {}

    async def run(*names):
        for name in names:
            try:
                outcomes[name] = await getattr(self_check, name)(sandbox)
            except Exception as error:
                outcomes[name] = error

    try:
        # Without ps, the checks that a timeout kills would pass for no reason.
        assert "ps aux" in (await sandbox.exec(["ps", "aux"])).stdout
        # The slow ones only sleep, and share no file with the others.
        slow = [name for name in self_check.__all__ if "timeout" in name]
        rest = [name for name in self_check.__all__ if name not in slow]
        await asyncio.gather(run(*rest), *map(run, slow))
    finally:
        await AmpouleSandbox.sample_cleanup("self_check", None, environments, False)
    assert sandbox.cell.status.provider_absent
    return outcomes


def assert_self_check_passes():
    outcomes = asyncio.run(_run_checks())
    failures = {name: error for name, error in outcomes.items() if error is not None}
    assert failures.keys() == NEED_ROOT, failures
    assert all(isinstance(error, SandboxUserUnsupportedError) for error in failures.values())
    assert len(outcomes) > 40
    print(f"{len(outcomes) - len(failures)} of {len(outcomes)} checks passed")
