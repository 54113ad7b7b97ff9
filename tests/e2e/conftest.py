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


@pytest.fixture(scope="module")
def deployed(request, tmp_path_factory):
    """One `up` from nothing, of the module's BASE stack with the module's CHANGES."""
    changes, base = getattr(request.module, "CHANGES", {}), getattr(request.module, "BASE", "dev")
    with Fleet(tmp_path_factory.mktemp("fleet"), changes, base) as fleet:
        fleet.up()
        fleet.reset()
        yield fleet


@pytest.fixture
def fleet(deployed):
    yield deployed
    if deployed.home.read("google"):
        deployed.reset()
