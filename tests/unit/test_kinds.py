"""Every job kind agrees with its schema, and the recipe in docs/job-kinds.md adds one."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from gpufleet import yamlio
from gpufleet.kinds import ALWAYS_ON, KINDS, OPERATORS
from gpufleet.kinds.schemas import LIST_OF, MAP_OF, ROOT, types_of
from gpufleet.kube import labels
from tests import builders

every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def type_at(kind, path):
    types, name = types_of(kind), ROOT
    for key in path.split("."):
        if name == "any":  # the CRD leaves this part open
            break
        name = types[name].fields[key.removesuffix("[]")]
        name = name.removeprefix(LIST_OF) if key.endswith("[]") else name
    return name


@every_kind
def test_the_paths_of_a_kind_are_in_its_schema(kind):
    assert type_at(kind, kind.managed_by_path) in ("string", "any")
    assert type_at(kind, kind.suspend_path) in ("boolean", "any")
    assert {type_at(kind, path) for path in kind.ttl_paths} <= {"int32", "int64", "any"}
    assert all(type_at(kind, path).startswith(MAP_OF) for path, _ in kind.map_keys)


@every_kind
def test_the_agent_can_report_a_job_as_stopped(kind):
    assert json.loads(kind.stopped_status or "{}"), "Set the kind's stopped_status."


def test_each_optional_kind_has_an_operator_of_its_own():
    assert OPERATORS.keys() == KINDS.keys() - {kind.name for kind in ALWAYS_ON}
    for field in ("name", "component"):
        assert len({getattr(operator, field) for operator in OPERATORS.values()}) == len(OPERATORS)


PAGE = (builders.ROOT / "docs" / "job-kinds.md").read_text()
JOB = re.search(r"<<'EOF'\n(.*?)EOF", PAGE, re.S)[1]
CRD = """
kind: CustomResourceDefinition
spec:
  group: kubeflow.org
  names: {kind: JAXJob}
  versions:
    - name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              required: [jaxReplicaSpecs]
              properties:
                runPolicy:
                  properties:
                    managedBy: {type: string}
                    schedulingPolicy: {properties: {priorityClass: {type: string}}}
                    suspend: {type: boolean, default: false}
                    ttlSecondsAfterFinished: {type: integer, format: int32}
                jaxReplicaSpecs:
                  additionalProperties:
                    properties:
                      replicas: {type: integer, format: int32}
                      template: {type: object, x-kubernetes-preserve-unknown-fields: true}
"""
ADAPT_THE_OPERATOR = """
import json, sys
from gpufleet.cli.common import load_plan
from gpufleet.kinds import OPERATORS
from gpufleet.objects.operators import operator_objects
worker = load_plan("dev").workers["iowa"]
print(json.dumps(operator_objects(OPERATORS["jax"], json.load(sys.stdin), worker)))
"""
FIND_THE_IMAGE = """
from gpufleet.cli.common import load_plan
from gpufleet.sandbox.clusters.controller_pods import _IMAGE
from gpufleet.sandbox.workspace import program_tag
chart = load_plan("dev").workers["iowa"].controllers.extras["training-operator"]
print(*_IMAGE.fullmatch(f"{chart.image}:v1-d6eb98e").groups(), program_tag(chart))
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python in a copy of the package, in which the page's first three steps were taken."""
    folder = tmp_path_factory.mktemp("recipe")
    for name in ("gpufleet", "components", "policies"):
        shutil.copytree(builders.ROOT / name, folder / name)
    kinds = folder / "gpufleet" / "kinds"
    (kinds / "jax.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.S)[1])
    added_import = re.search(r"^\+(from .*)", PAGE, re.M)[1]
    listed = (kinds / "__init__.py").read_text().replace("*ALWAYS_ON,", "*ALWAYS_ON, JAX,", 1)
    (kinds / "__init__.py").write_text(f"{added_import}\n{listed}")
    (folder / "crd.yaml").write_text(CRD)
    builders.write_stack(folder, builders.edited({"frameworks": ["jax"]}))

    def run(*arguments, text="", status=0):
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": str(folder)},
            input=text,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr if status == 2 else done.stdout

    run("-m", "gpufleet.kinds.schemas", "jax", "crd.yaml")
    return run


def test_the_new_kind_reaches_the_managers_and_the_workers_objects(python):
    def mentions(cluster):
        rendered = python("-m", "gpufleet", "render", "--cluster", cluster)
        objects = yamlio.load_documents(rendered, cluster)
        return {(obj["kind"], obj["metadata"]["name"]) for obj in objects if "jaxjobs" in str(obj)}

    assert ("ValidatingAdmissionPolicy", "gpufleet-jax") in mentions("manager")
    assert "ClusterRole" in {kind for kind, _ in mentions("iowa")}


def test_the_door_refuses_the_pages_job_until_it_is_fitted(python):
    check = ("-m", "gpufleet", "check", "-n", "research", "--json", "-")
    (refused,) = json.loads(python(*check, text=JOB, status=1))["jobs"]
    assert [problem["rule"] for problem in refused["problems"]] == ["unknownQueue"]

    fitted = python("-m", "gpufleet", "submit", "-n", "research", "--dry-run", "-", text=JOB)
    manifest = yamlio.load_mapping(fitted, "the job")
    assert manifest["metadata"]["labels"] == {labels.QUEUE_NAME: "h100"}
    assert manifest["spec"]["runPolicy"] == {"ttlSecondsAfterFinished": 86400}
    (accepted,) = json.loads(python(*check, text=fitted))["jobs"]
    assert accepted["podSets"]["worker"]["total"] == {"nvidia.com/gpu": "16"}

    too_large = fitted.replace("replicas: 2", "replicas: 200")
    (refused,) = json.loads(python(*check, text=too_large, status=1))["jobs"]
    assert [problem["rule"] for problem in refused["problems"]] == ["tooLarge"]


def test_the_pages_rules_refuse_and_its_fit_mends(python):
    submit = ("-m", "gpufleet", "submit", "-n", "research", "--dry-run", "--json", "-")
    misnamed = JOB.replace("name: jax", "name: main").replace("name: fit", "name: 1.fit")
    (refused,) = json.loads(python(*submit, text=misnamed, status=1))["jobs"]
    remedies = {problem["message"].rpartition(": ")[2] for problem in refused["problems"]}
    assert remedies == {"rename the main one", "change metadata.name"}

    with_class = JOB.replace("runPolicy: {", "runPolicy: {schedulingPolicy: {priorityClass: top}, ")
    (mended,) = json.loads(python(*submit, text=with_class))["jobs"]
    assert any("priorityClass" in change for change in mended["changes"])


def test_the_generated_schema_finds_mistakes(python):
    wrong = JOB.replace("Worker:", "Workers:").replace("{name: fit}", "{name: fit, label: {}}")
    said = python("-m", "gpufleet", "check", "-n", "research", "-", text=wrong, status=2)
    assert "Did you mean Worker?" in said
    assert "Did you mean labels?" in said


def test_the_sandbox_would_know_the_operators_image_by_its_tag(python):
    assert python("-c", FIND_THE_IMAGE).split() == ["training-operator", "1-d6eb98e", "1-d6eb98e"]


def test_a_file_without_the_kinds_crd_writes_no_schema(python):
    said = python("-m", "gpufleet.kinds.schemas", "mpi", "crd.yaml", status=2)
    assert "has no CustomResourceDefinition of MPIJob" in said


def test_the_operators_webhook_follows_it_into_its_namespace(python):
    hooks = [
        {"name": f"validator.{kind}", "clientConfig": {"service": {"namespace": "system"}}}
        for kind in ("jaxjob", "tfjob")
    ]
    published = [{"kind": "ValidatingWebhookConfiguration", "metadata": {}, "webhooks": hooks}]
    namespace, webhooks, secret = json.loads(
        python("-c", ADAPT_THE_OPERATOR, text=json.dumps(published))
    )
    home = namespace["metadata"]["name"]
    assert "namespace" not in webhooks["metadata"]
    assert [hook["clientConfig"]["service"]["namespace"] for hook in webhooks["webhooks"]] == [home]
    assert (secret["kind"], secret["metadata"]["namespace"]) == ("Secret", home)
