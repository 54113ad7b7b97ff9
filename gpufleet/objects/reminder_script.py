"""Runs on the manager, with the standard library alone. See `reminder.py`."""

import json
import os
import ssl
import time
import urllib.request
from pathlib import Path
from typing import Any

ACCOUNT = Path(os.environ.get("ACCOUNT_FOLDER", "/var/run/secrets/kubernetes.io/serviceaccount"))
PAUSE_SECONDS = 10


def call(path: str, patch: object = None) -> Any:
    server = f"{os.environ['KUBERNETES_SERVICE_HOST']}:{os.environ['KUBERNETES_SERVICE_PORT']}"
    request = urllib.request.Request(
        f"https://{server}/apis/kueue.x-k8s.io/v1beta2/{path}",
        json.dumps(patch).encode() if patch else None,
        {
            "Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}",
            "Content-Type": "application/merge-patch+json",
        },
        method="PATCH" if patch else "GET",
    )
    context = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
    with urllib.request.urlopen(request, timeout=60, context=context) as reply:
        return json.load(reply)


def is_forgotten(workload: Any) -> bool:
    """It has quota, and has been offered to no worker."""
    status = workload.get("status", {})
    reached = {entry["type"] for entry in status.get("conditions", []) if entry["status"] == "True"}
    return (
        "QuotaReserved" in reached
        and not reached & {"Admitted", "Evicted", "Finished"}
        and not (status.get("nominatedClusterNames") or status.get("clusterName"))
    )


def remind() -> None:
    teams = {
        queue["metadata"]["namespace"]
        for queue in call("localqueues")["items"]
        for counts in [queue.get("status", {})]
        if counts.get("reservingWorkloads", 0) > counts.get("admittedWorkloads", 0)
    }
    for team in teams:
        for workload in filter(is_forgotten, call(f"namespaces/{team}/workloads")["items"]):
            name, note = workload["metadata"]["name"], {"gpufleet.dev/reminded": time.ctime()}
            call(f"namespaces/{team}/workloads/{name}", {"metadata": {"annotations": note}})
            print(f"Reminded Kueue of {team}/{name}", flush=True)


if __name__ == "__main__":
    while True:
        try:
            remind()
        except OSError as error:
            print(error, flush=True)
        time.sleep(PAUSE_SECONDS)
