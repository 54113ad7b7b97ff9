import getpass
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock

from tests.e2e.fleet import Fleet


@pytest.fixture(scope="session", autouse=True)
def one_run_at_a_time():
    """Two sandboxes on a small machine starve each other's controllers of their leases."""
    with FileLock(Path(tempfile.gettempdir()) / f"gpufleet-e2e-{getpass.getuser()}.lock"):
        yield


@pytest.fixture(scope="session")
def standing():
    """The last module's fleet, which the next takes over if it has the very same CHANGES."""
    fleets = {}
    yield fleets
    for fleet in fleets.values():
        fleet.sandbox.stop()


@pytest.fixture(scope="module", autouse=True)
def fleet_key(request, standing):
    module = request.module
    key = id(module.CHANGES) if hasattr(module, "CHANGES") else module.__name__
    for other in standing.keys() - {key}:
        standing.pop(other).sandbox.stop()
    return key


@pytest.fixture(scope="module")
def deployed(request, standing, fleet_key, tmp_path_factory):
    """One `up` from nothing, of the module's BASE stack with the module's CHANGES."""
    if fleet_key not in standing:
        changes, base = (
            getattr(request.module, "CHANGES", {}),
            getattr(request.module, "BASE", "dev"),
        )
        standing[fleet_key] = Fleet(tmp_path_factory.mktemp("fleet"), changes, base)
        standing[fleet_key].up()
        standing[fleet_key].reset()
    return standing[fleet_key]


@pytest.fixture
def fleet(deployed):
    yield deployed
    if deployed.home.read("google"):
        deployed.reset()
