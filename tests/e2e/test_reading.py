"""Team data, `status`, `why`, `logs` and `check` on one fleet. Commands use a member's rights."""

import base64
import json

import pytest
import requests

from gpufleet import yamlio
from gpufleet.kube import labels
from gpufleet.kube.client import is_true
from gpufleet.sandbox.clusters.pod_annotations import RUN_SECONDS
from tests import edits
from tests.builders import commit_all
from tests.e2e import checks
from tests.e2e.fleet import eventually, path_of
from tests.jobs import FOR_EVER, example_job, job, jobset, pod

IOWA, VIRGINIA = "us-central1", "us-east4"
CHANGES = edits.BASE
MEMBER = edits.BASE["teams.research.members"][0].removeprefix("user:")
SECRET = "sandbox-secret-for-token"


@pytest.fixture
def as_member(fleet):
    """Runs a command with only the member's rights."""
    return lambda *arguments: fleet.command(*arguments, env=fleet.sandbox.environment_of(MEMBER))


@pytest.fixture
def expect(as_member):
    def wait_for(submitted, cause):
        answers = []

        def says_so():
            run = as_member("why", "-n", "research", submitted.reference, "--json")
            assert run.output.startswith("{"), run.output
            answers.append(json.loads(run.output))
            assert len(answers) < 25, [answer["message"] for answer in answers[-4:]]
            return answers[-1]["cause"] == cause

        eventually(says_so)
        return answers[-1]

    return wait_for


def test_a_teams_secret_is_on_its_workers_only_and_nowhere_in_plain_text(fleet):
    def stored(cluster, team):
        found = fleet.kube(cluster).find(path_of("secrets", team, "hub"))
        return found and base64.b64decode(found["data"]["token"]).decode()

    clusters = ("manager", "iowa", "virginia")
    assert [stored(cluster, "research") for cluster in clusters] == [None, SECRET, SECRET]
    assert [stored(cluster, "health") for cluster in clusters] == [None, None, SECRET]

    commit_all(fleet.folder)
    fleet.must("preview", "--diff", "--show-sames")
    for command in (
        ["render", "--cluster", "iowa"],
        ["plan", "--json"],
        ["plan", "--against", "HEAD"],
    ):
        assert fleet.command(*command).status == 0
    files = [*(fleet.home.root / "state").rglob("*"), *fleet.home.logs.iterdir()]
    texts = [path.read_text(errors="replace") for path in files if path.is_file()]
    texts += [*fleet.transcript, (fleet.folder / "events.jsonl").read_text()]
    forms = SECRET, base64.b64encode(SECRET.encode()).decode()
    assert not any(form in text for form in forms for text in texts)


@pytest.mark.parametrize("region", [IOWA, VIRGINIA])
def test_the_checkpoint_example_finds_its_claim_and_account_on_each_worker(fleet, region):
    manifest = example_job("checkpoint")
    template = manifest["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]
    template["spec"]["nodeSelector"] = {labels.REGION: region}
    template["metadata"]["annotations"][RUN_SECONDS] = "1"
    assert checks.checked(fleet, manifest).warnings == []
    worker = fleet.submit(manifest).finish()
    assert "settings" in fleet.names(worker, "configmaps", "research")


def test_the_scrapers_token_reads_kueues_metrics(fleet):
    (config,) = fleet.home.root.glob("clusters/iowa-*/pods/kueue-*/config.yaml")
    address = yamlio.load_mapping(config.read_text(), "config")["metrics"]["bindAddress"]
    secret = fleet.kube("iowa").get(path_of("secrets", labels.KUEUE_NAMESPACE, "gpufleet-metrics"))
    token = base64.b64decode(secret["data"]["token"]).decode()
    with requests.Session() as session, pytest.warns(Warning, match="Unverified"):
        session.trust_env, session.verify = False, False
        assert session.get(f"https://{address}/metrics").status_code == 401
        reply = session.get(
            f"https://{address}/metrics", headers={"Authorization": f"Bearer {token}"}
        )
    assert "kueue_cluster_queue_status" in reply.text


def test_status_why_and_logs_follow_a_job_to_its_end(fleet, as_member, expect):
    def waiting_on(worker):
        return [request["reason"] for request in fleet.status()["workers"][worker]["requests"]]

    fleet.set(shortages={IOWA: "stock", VIRGINIA: "stock"})
    submitted = fleet.submit(jobset(pod(seconds=10), nodes=2))
    expect(submitted, "stock-out")
    # `why` needs only one worker's answer, and Kueue writes a queue's usage a moment later.
    eventually(lambda: fleet.status()["teams"]["research"]["h100"]["used"] == 16)
    for worker in fleet.workers:
        eventually(lambda worker=worker: waiting_on(worker) == ["ResourcePoolExhausted"])
    assert fleet.status()["healthy"]
    assert "gpufleet why" in as_member("logs", "-n", "research", submitted.reference).output
    seen = json.loads(as_member("status", "--json").output)
    assert (seen["healthy"], seen["teams"]) == (
        True,
        {"research": fleet.status()["teams"]["research"]},
    )

    fleet.set(shortages={IOWA: "quota", VIRGINIA: "stock"})
    assert expect(submitted, "google-quota")["workers"]["virginia"]["cause"] == "stock-out"
    fleet.set(shortages={IOWA: "quota"})
    submitted.run(pods=2)
    pods = submitted.pods("virginia")
    assert expect(submitted, "running")["worker"] == "virginia"
    streamed = as_member("logs", "--follow", "-n", "research", submitted.reference).output
    assert all(f"[{name}] main exited with status 0" in streamed for name in pods)

    submitted.finish()
    expect(submitted, "succeeded")
    eventually(lambda: not fleet.items("virginia", "pods", "research"))
    later = as_member("logs", "-n", "research", submitted.reference).output
    assert all(f"[{name}/main] main started on " in later for name in pods)


def test_why_tells_a_full_pool_from_team_quota(fleet, expect):
    fleet.submit(job(pod(seconds=FOR_EVER, region=VIRGINIA), nodes=4)).run()
    assert expect(fleet.submit(job(pod(region=VIRGINIA))), "pool-full")["worker"] == "virginia"
    low = {labels.PRIORITY_CLASS: "low"}
    waiting = fleet.submit_in_order(job(nodes=8, labels=low) for _ in range(2))
    # Kueue's message for these changes with what else waits. One job with quota is before them.
    assert [expect(submitted, "team-quota")["position"] for submitted in waiting] == [2, 3]


def test_why_sees_a_pool_that_is_full_of_a_finished_jobs_nodes(fleet, expect):
    fleet.set(idle_seconds=FOR_EVER)
    fleet.submit(job(pod(region=IOWA), nodes=10)).finish()
    expect(fleet.submit(job(pod(region=IOWA))), "pool-full")


def test_why_sees_an_expired_booking(fleet, expect):
    """On a topology-aware worker, a job is admitted only when its nodes are ready."""
    fleet.set(booking_seconds=2, boot_seconds=FOR_EVER)
    expect(fleet.submit(job(pod(region=IOWA))), "booking-expired")


def test_why_explains_jobs_that_got_past_the_front_door(fleet, expect):
    rewritten = pod(region=VIRGINIA)
    del rewritten["spec"]["containers"][0]["securityContext"]
    with fleet.door_open():
        jobs = [
            fleet.submit(manifest)
            for manifest in (job(queue="h200"), job(nodes=11), job(rewritten))
        ]
    for submitted, cause in zip(jobs, ["no-such-queue", "too-large", "rewritten"], strict=True):
        expect(submitted, cause)


def test_why_sees_a_draining_and_a_disconnected_worker(fleet, expect):
    queue = path_of("clusterqueues", None, "h100")
    with fleet.edited_by_hand("virginia", queue, "spec", stopPolicy="Hold"):
        expect(fleet.submit(job(pod(region=VIRGINIA))), "worker-draining")
        fleet.reset()

    secret = path_of("secrets", labels.KUEUE_NAMESPACE, "virginia-kubeconfig")
    link = path_of("multikueueclusters", None, "virginia")
    with fleet.edited_by_hand("manager", secret, "data", kubeconfig="e30="):
        eventually(lambda: not is_true(fleet.kube().get(link), "Active"))
        expect(fleet.submit(job(pod(region=VIRGINIA))), "worker-disconnected")
    eventually(lambda: is_true(fleet.kube().get(link), "Active"))
