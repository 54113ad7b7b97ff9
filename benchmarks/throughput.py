"""200 one-GPU jobs at once, on reserved nodes, so that only dispatch is measured."""

import contextlib
import json
import statistics
import threading
import time
from collections import defaultdict
from functools import partial

import psutil

from benchmarks.common import ROUNDS, Rows, dev, project, pulumi
from benchmarks.profiling import cpu_shares, profiled
from gpufleet import labels
from gpufleet.kube import Json, Kube, KubeError, api_path
from gpufleet.sandbox.kubelet import RUN_SECONDS

_JOBS = 200
_PATIENCE_SECONDS = 900


def run() -> Rows:
    config = dev()
    for worker in config["gpufleet:workers"].values():
        reserved = {"reservation": {"name": "held"}, "zones": [f"{worker['region']}-a"]}
        worker["pools"]["h100"] |= {"capacity": "reservation", **reserved}
        worker |= {"mode": "standard", "topologyAware": False}
    with project(config) as sandbox:
        plan = sandbox.start()
        pulumi(sandbox, "up", "--yes", "--skip-preview")
        clients = {name: Kube(sandbox.home.kubeconfig.read_text(), name) for name in plan.clusters}
        pods: dict[str, set[str]] = defaultdict(set)
        for name in plan.workers:
            threading.Thread(target=_note_pods, args=(clients[name], pods), daemon=True).start()
        psutil.cpu_percent()
        batches = [
            profiled(sandbox, partial(_batch, clients["manager"], f"r{n}")) for n in range(ROUNDS)
        ]
        log = (sandbox.home.logs / "manager-pod-kueue.log").read_text()
        busy, twice = psutil.cpu_percent(), sum(len(uids) > 1 for uids in pods.values())
    rate = _JOBS / statistics.median(batch.seconds for batch in batches)
    yield (
        f"{_JOBS} jobs at once, {ROUNDS} times",
        f"{len(pods)} ran, {twice} twice; {rate:.2f} jobs/s, CPU {busy:.0f}% busy",
    )
    yield "The profile of one batch", cpu_shares(batches)
    # The client logs only waits of over a second, and at most one a second.
    throttled = log.count("client-side throttling")
    elapsed = sum(batch.seconds for batch in batches)
    yield "Waits that the manager logged for its rate limit", f"{throttled} in {elapsed:.0f} s"


def _note_pods(kube: Kube, pods: dict[str, set[str]]) -> None:
    with contextlib.suppress(KubeError):  # the sandbox ends
        for line in kube.lines(api_path("v1", "pods", "research"), watch="true"):
            metadata = json.loads(line)["object"]["metadata"]
            pods[metadata["labels"]["job-name"]].add(metadata["uid"])


def _batch(manager: Kube, prefix: str) -> None:
    jobs, started = api_path("batch/v1", "jobs", "research"), time.perf_counter()
    for number in range(_JOBS):
        manager.create(jobs, _job(f"{prefix}-{number}", prefix))
    query = {"labelSelector": f"round={prefix}", "fieldSelector": "status.successful=0"}
    while manager.items(jobs, **query):
        if time.perf_counter() - started > _PATIENCE_SECONDS:
            raise SystemExit(f"Not every job completed within {_PATIENCE_SECONDS} seconds.")
        time.sleep(2)


def _job(name: str, prefix: str) -> Json:
    container = {"name": "main", "image": "x", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    template = {
        "metadata": {"annotations": {RUN_SECONDS: "0"}},
        "spec": {"restartPolicy": "Never", "containers": [container]},
    }
    metadata = {"name": name, "labels": {labels.QUEUE_NAME: "h100", "round": prefix}}
    return {"metadata": metadata, "spec": {"template": template}}
