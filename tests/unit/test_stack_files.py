"""Stack files as people write them: `gpufleet plan` and the real engine read the same fleet."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpufleet import yamlio
from gpufleet.sandbox.tools import platform_bin
from tests.builders import ROOT

DEV = (ROOT / "Pulumi.dev.yaml").read_text()
PROGRAM = """
import json, pathlib, runpy
from gpufleet.plan.summary import summarize
plan = runpy.run_path({config!r})["plan_from_stack"]()
secrets = [s for team in plan.teams.values() for s in team.data.secrets.values()]
secrets = {{k: v.get_secret_value() for s in secrets for k, v in s.items()}}
pathlib.Path("engine.json").write_text(json.dumps([summarize(plan), secrets]))
"""
ODD = """\ufeff# A comment.
config:
  gcp:project: my-project
  deletionProtection: "false"
  gpufleet:manager: {region: US-Central1, mode: Standard}
  gpufleet:workers:
    no: &worker   # Norway
      index: "1"
      region: us-central1
      pools:
        h100: &pool {machine: A3-highgpu-8g, capacity: Queued, maxNodes: "10"}
    2026:
      <<: *worker
      index: 2
      pools: {h100: {<<: *pool, maxNodes: 010}}
  gpufleet:teams:
    on: {quota: {H100: "16"}, workers: [no]}
    2026: {quota: {h100: {guaranteed: 8}}, workers: [2026]}
""".replace("\n", "\r\n")
DEFAULTS = """
config:
  gpufleet:deletionProtection: true
  gpufleet:kueue:
    value: {version: 0.17.8}
  gpufleet:teams:
    value:
      everyone: {quota: {h100: 8}}
      product: {quota: {h100: 1}, maxRunTime: 1h}
"""


@pytest.fixture
def project(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bin").mkdir()
    for program in platform_bin().glob("pulumi*"):
        (tmp_path / "bin" / program.name).symlink_to(program)
    env = {
        "PATH": os.pathsep.join(
            [str(tmp_path / "bin"), str(Path(sys.executable).parent), os.defpath]
        ),
        "HOME": str(tmp_path),
        "PULUMI_HOME": str(tmp_path / "pulumi"),  # Pulumi does not go by HOME
        "PYTHONPATH": str(ROOT),
        "PULUMI_BACKEND_URL": f"file://{tmp_path}",
        "PULUMI_CONFIG_PASSPHRASE": "test",
        "PULUMI_PYTHON_CMD": sys.executable,
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
    }

    class Project:
        def __init__(self, stack_text, project_text=""):
            (tmp_path / "Pulumi.yaml").write_text(
                f"name: gpufleet\nruntime: python\n{project_text}"
            )
            config = str(ROOT / "components" / "config.py")
            (tmp_path / "__main__.py").write_text(PROGRAM.format(config=config))
            self.pulumi("stack", "init", "dev")
            salt = (tmp_path / "Pulumi.dev.yaml").read_text()
            (tmp_path / "Pulumi.dev.yaml").write_bytes((stack_text + salt).encode())

        def pulumi(self, *arguments):
            command = [tmp_path / "bin" / "pulumi", "--non-interactive", *arguments]
            done = subprocess.run(command, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

        def read_alike(self):
            offline = cli("plan", "--json")
            assert offline.status == 0, offline.err
            self.pulumi("preview")
            engine, self.secrets = json.loads((tmp_path / "engine.json").read_text())
            assert json.loads(offline.out) == engine
            return engine

    return Project


def test_a_bom_crlf_anchors_quoted_numbers_letter_case_and_odd_names(project):
    plan = project(ODD).read_alike()
    assert {
        name: worker["accelerators"]["h100"]["total"] for name, worker in plan["workers"].items()
    } == {"no": 80, "2026": 64}
    assert (list(plan["teams"]), plan["deletionProtection"]) == (["2026", "on"], False)


def test_project_defaults_config_set_and_secure_values(project):
    made = project(DEV, DEFAULTS)
    made.pulumi("config", "set", "--path", "workers.iowa.pools.h100.maxNodes", "12")
    made.pulumi("config", "set", "--secret", "--path", "teams.product.secrets.hub.token", "007")
    plan = made.read_alike()
    assert plan["workers"]["iowa"]["accelerators"]["h100"]["total"] == 96
    assert [team["quota"]["h100"]["limit"] for team in plan["teams"].values()] == [32, 96]
    assert (plan["manager"]["kueueVersion"], plan["deletionProtection"]) == ("0.17.8", False)
    assert made.secrets == {"token": "007"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"environment: [shared/gpu]\n{DEV}", "shared/gpu"),
        (DEV.replace("    product:", "    research:"), "'research' appears twice"),
        (DEV.replace("my-project", "{secure: abc}"), "encrypted, but the plan needs it"),
        (DEV.replace("      index: 1", "\tindex: 1"), "There is a tab"),
        (DEV + "#" * yamlio.MAX_BYTES, "larger than the limit"),
        (f"a: {'[' * 100}", "levels deep"),
        (
            "a0: &a0 [x, x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases expanded",
        ),
        (DEV + "".join(f"    t{n}: {{}}\n" for n in range(1000)), "Keep to 1000"),
    ],
    ids=["ESC", "duplicate", "secure", "tab", "size", "depth", "aliases", "count"],
)
def test_what_cannot_be_read_is_named(cli, tmp_path, monkeypatch, text, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Pulumi.dev.yaml").write_text(text)
    result = cli("plan")
    assert (result.status, words in result.err) == (2, True), result.err
