"""`gpufleet plan`, as a user runs it."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import ROOT, Rows, compared, fleet_of, project

_ROUNDS = 9
_PLAN = ["-m", "gpufleet", "plan", "--stack", "dev"]
_BASELINE = "import pydantic, yaml"
# What the libraries cost by themselves, started as `gpufleet` starts: one option, field and cell.
_SMALLEST = """
import atexit, gc
gc.set_threshold(200_000)
atexit.register(gc.freeze)
import pydantic, rich.console, rich.table, typer, yaml
class Spec(pydantic.BaseModel):
    name: str
def main(name: str = "dev") -> None:
    table = rich.table.Table("Name")
    table.add_row(Spec(name=name).name)
    rich.console.Console().print(table)
typer.run(main)
"""
# A process starts with its parent's peak, so each reports its own.
_WITH_PEAK = """
import atexit, re, runpy, sys
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(peak(), file=sys.stderr))
sys.argv = ["gpufleet", "plan"]
runpy.run_module("gpufleet", run_name="__main__")
"""


class Usage(NamedTuple):
    seconds: float
    report: str


def _python(arguments: list[str], folder: Path) -> Usage:
    # Bytecode is cached, as it is after any first run.
    env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
        check=True,
    )
    return Usage(time.perf_counter() - started, done.stderr)


def run() -> Rows:
    _python(_PLAN, ROOT)
    for work, arguments in (
        ("`plan`, dev stack", _PLAN),
        ("`plan --json`", [*_PLAN, "--json"]),
        ("The smallest program on the same libraries", ["-c", _SMALLEST]),
    ):
        pairs = [
            (_python(arguments, ROOT).seconds, _python(["-c", _BASELINE], ROOT).seconds)
            for _ in range(_ROUNDS)
        ]
        yield f"{work}, against `{_BASELINE}`", compared(pairs)
    with project(fleet_of(20, 200)) as large, project(fleet_of(20, 20)) as small:
        runs = [
            [_python(["-c", _WITH_PEAK], sandbox.folder) for sandbox in (large, small)]
            for _ in range(_ROUNDS)
        ]
    work = "`plan`, 200 teams against 20, on 20 workers"
    yield f"{work}: time", compared([(a.seconds, b.seconds) for a, b in runs])
    yield (
        f"{work}: memory",
        compared([(int(a.report) / 1024, int(b.report) / 1024) for a, b in runs], "MiB"),
    )
