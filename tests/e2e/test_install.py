"""The installed package, outside the checkout: from `init` to a finished job."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.builders import ROOT, commit_all

PACK = ["--policy-pack", "policies", "--policy-pack-config", "policies/limits/dev.json"]
CLEAN = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}


def run(*command, cwd, **env):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=CLEAN | env, capture_output=True, text=True
    )
    assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree as a repository, committed or not."""
    folder = tmp_path_factory.mktemp("source") / "gpufleet"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__", "dist"))
    commit_all(folder)
    return folder


def install(folder, requirement):
    """Into a new environment, which borrows the large dependencies from this one."""
    run(sys.executable, "-m", "venv", "env", cwd=folder)
    run("env/bin/pip", "install", "--no-deps", requirement, cwd=folder)
    (site,) = folder.glob("env/lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    run("env/bin/gpufleet", "init", "fleet", cwd=folder)
    return folder / "env" / "bin", folder / "fleet", site / "gpufleet"


def test_from_git_and_from_a_wheel_to_a_finished_job(source, tmp_path_factory):
    wheels, by_git, by_wheel = (tmp_path_factory.mktemp(n) for n in ("wheels", "git", "wheel"))
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", source, cwd=wheels)
    git_bin, git_project, git_package = install(by_git, f"git+file://{source}")
    bin_, project, package = install(by_wheel, *wheels.iterdir())
    # The two are the same files, so one deployment speaks for both.
    run("diff", "--recursive", "--exclude=__pycache__", git_package, package, cwd=by_git)
    assert "112 in all" in run(git_bin / "gpufleet", "plan", cwd=git_project)
    assert "git+file://" in (git_project / "requirements.txt").read_text()
    assert not (package.parent / "components").exists()

    (project / "typed.py").write_text("from gpufleet.components import Fleet\nFleet('a', 3)\n")
    mypy = [sys.executable, "-m", "mypy", "--python-executable", bin_ / "python", "typed.py"]
    typed = subprocess.run(mypy, cwd=project, env=CLEAN, capture_output=True, text=True)
    assert 'expected "Plan | FleetSpec"' in typed.stdout

    try:
        assert "gpufleet@v" in run(bin_ / "gpufleet", "sandbox", "up", *PACK, cwd=project)
        kubectl = [project / ".sandbox/dev/bin/kubectl", "--kubeconfig=.sandbox/dev/kubeconfig"]
        kubectl += ["--cache-dir=.sandbox/dev/tmp"]
        run(*kubectl, "create", "--filename=jobs/jobset.yaml", cwd=project)
        until = ["--for=condition=Completed", "--timeout=120s"]
        run(*kubectl, "wait", "--filename=jobs/jobset.yaml", *until, cwd=project)
    finally:
        run(bin_ / "gpufleet", "sandbox", "down", cwd=project)
