import json

import pytest

from gpufleet.google.roles import DEPLOY_ROLES
from tests.builders import ROOT
from tests.fake_google import QUOTA_INFOS, fake_google

SERVICES = "v1/projects/my-project/services"
PERMISSIONS = "v1/projects/my-project:testIamPermissions"
COMPUTE = "compute/v1/projects/my-project"
H100 = "PREEMPTIBLE_NVIDIA_H100_GPUS"


def enable(google, *names):
    services = [{"config": {"name": f"{n}.googleapis.com"}, "state": "ENABLED"} for n in names]
    google.pages("serviceusage", SERVICES, "services", services)


def compute_quota(google, path, **changes):
    metrics = ("CPUS", "SSD_TOTAL_GB", "DISKS_TOTAL_GB", "IN_USE_ADDRESSES")
    metrics = metrics if "regions" in path else ("CPUS_ALL_REGIONS", "NETWORKS")
    amounts = dict.fromkeys(metrics, (10_000, 0)) | changes
    quotas = [{"metric": k, "limit": float(v[0]), "usage": float(v[1])} for k, v in amounts.items()]
    google.reply("compute", path, {"quotas": quotas})


def program(folder, name, status=0):
    (folder / name).write_text(f"#!/bin/sh\nexit {status}\n")
    (folder / name).chmod(0o755)


@pytest.fixture
def google(monkeypatch, tmp_path):
    """A project and a machine that lack nothing."""
    monkeypatch.chdir(ROOT)
    with fake_google(monkeypatch, tmp_path) as google:
        google.programs = tmp_path / "fake-google-bin"
        monkeypatch.setenv("PATH", str(google.programs))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "somewhere.json")
        monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
        for name in ("pulumi", "gke-gcloud-auth-plugin"):
            program(google.programs, name)
        enable(google, "logging", "storage", "serviceusage", "iam", "cloudresourcemanager")
        google.reply("cloudresourcemanager", PERMISSIONS, lambda request: request.body)
        google.grant({H100: {"us-central1": 80, "us-east4": 32}})
        for path in (COMPUTE, f"{COMPUTE}/regions/us-central1", f"{COMPUTE}/regions/us-east4"):
            compute_quota(google, path)
        yield google


@pytest.fixture
def doctor(cli, google):
    def run():
        result = cli("doctor", "--stack", "dev", "--json")
        findings = json.loads(result.out)["findings"]
        return result.status, {f["subject"]: f for f in findings if f["state"] != "ok"}

    return run


def test_a_ready_project_passes_across_pages(doctor, google):
    assert doctor() == (0, {})
    assert sum(request.path.endswith("/services") for request in google.requests) == 3


def test_programs_and_log_ins(doctor, google, monkeypatch):
    (google.programs / "gke-gcloud-auth-plugin").unlink()
    program(google.programs, "pulumi", status=255)
    google.gcloud(err="You do not currently have an active account selected.", status=1)
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS")
    status, found = doctor()
    assert (status, google.requests) == (1, [])
    assert [finding["fix"] for finding in found.values()] == [
        "gcloud components install gke-gcloud-auth-plugin",
        "pulumi login gs://STATE_BUCKET",
        "gcloud auth application-default login",
        "gcloud auth login",
    ]


def test_an_expired_token_is_one_finding(doctor, google):
    google.gcloud("expired")
    assert list(doctor()[1]) == ["Google log-in"]


def test_an_api_that_is_off(doctor, google):
    enable(google, "serviceusage")
    assert "services enable" in doctor()[1]["cloudresourcemanager.googleapis.com"]["fix"]
    google.refuse("serviceusage", SERVICES, 403, "not used before", "SERVICE_DISABLED")
    assert list(doctor()[1]) == ["serviceusage.googleapis.com"]


def test_missing_roles(doctor, google):
    granted = [p for role, names in DEPLOY_ROLES.items() if "container" not in role for p in names]
    google.reply("cloudresourcemanager", PERMISSIONS, {"permissions": granted})
    assert "--role roles/container.admin" in doctor()[1]["roles/container.admin"]["fix"]
    google.reply("cloudresourcemanager", PERMISSIONS, {})  # Google leaves an empty list out
    assert len(doctor()[1]) == 8


def test_missing_gpu_quota(doctor, google):
    google.grant({H100: {"us-central1": 80}})
    status, found = doctor()
    assert (status, list(found)) == (1, [f"{H100} in us-east4"])
    assert (
        "--quota-id PREEMPTIBLE-NVIDIA-H100-GPUS-per-project-region --preferred-value 32 "
        "--dimensions region=us-east4"
    ) in found[f"{H100} in us-east4"]["fix"]


def test_disks_cpus_and_addresses(doctor, google):
    scarce = {"SSD_TOTAL_GB": (250, 0), "CPUS": (24, 0), "IN_USE_ADDRESSES": (8, 8)}
    compute_quota(google, f"{COMPUTE}/regions/us-central1", **scarce)
    found = doctor()[1]
    assert {subject.split()[0]: finding["state"] for subject, finding in found.items()} == {
        "SSD_TOTAL_GB": "warning",
        "CPUS": "missing",
        "IN_USE_ADDRESSES": "warning",
    }
    assert "240 to start and 2480 when full" in found["SSD_TOTAL_GB in us-central1"]["detail"]


def test_a_failing_api_hides_no_other_finding(doctor, google):
    google.refuse("cloudquotas", QUOTA_INFOS.format("my-project"), 503, "Unavailable.")
    status, found = doctor()
    assert (status, list(found)) == (3, ["Accelerator quota"])
    compute_quota(google, COMPUTE, NETWORKS=(0, 0))
    assert "--quota-id NETWORKS-per-project " in doctor()[1]["NETWORKS in global"]["fix"]


def test_the_quota_command_writes_the_packs_file(cli, google, tmp_path):
    result = cli("quota", "--stack", "dev", "--folder", tmp_path)
    limits = json.loads((tmp_path / "my-project.json").read_text())["limits"]
    assert (result.status, limits[H100]["us-east4"]) == (0, 32)
