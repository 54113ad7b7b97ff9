"""The kubelet of every node of a cluster: it runs known controllers and plays out other pods."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from gpufleet.kube import Json, KubeError, api_path
from gpufleet.sandbox.control_plane import ControlPlane
from gpufleet.sandbox.controller_pods import ControllerPod, controller_for
from gpufleet.sandbox.nodes import new_address
from gpufleet.sandbox.site import Site

# Annotations with which a pod's template says how it should play out.
RUN_SECONDS = "sandbox.gpufleet.dev/seconds"
EXIT_CODE = "sandbox.gpufleet.dev/exit-code"
_DEFAULT_SECONDS = 3
_RESTART_SECONDS = 5


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def is_finished(pod: Json) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


@dataclass
class _Run:
    address: str
    controller: ControllerPod | None
    started: float = field(default_factory=time.monotonic)
    started_at: str = field(default_factory=timestamp)
    ready: bool | None = None
    exit_code: int | None = None


class Kubelet:
    def __init__(self, plane: ControlPlane, site: Site) -> None:
        self._plane, self._site = plane, site
        self._runs: dict[str, _Run] = {}

    def sync(self, pods: Mapping[str, Json]) -> None:
        for uid, pod in pods.items():
            if "nodeName" in pod["spec"]:
                with contextlib.suppress(KubeError):  # it is tried again on the next round
                    self._sync_pod(uid, pod)
        for uid in self._runs.keys() - pods.keys():
            if controller := self._runs.pop(uid).controller:
                controller.stop()

    def stop(self) -> None:
        self.sync({})

    def log_lines(self, pod: Json, container: str, follow: bool) -> Iterator[str]:
        uid = pod["metadata"]["uid"]
        yield f"{container} started on {pod['spec']['nodeName']} (simulated)\n"
        while follow and (run := self._runs.get(uid)) and run.exit_code is None:
            time.sleep(0.2)
        if (run := self._runs.get(uid)) and run.exit_code is not None:
            yield f"{container} exited with status {run.exit_code}\n"

    def _sync_pod(self, uid: str, pod: Json) -> None:
        run = self._runs.get(uid)
        if "deletionTimestamp" in pod["metadata"]:
            self._terminate(pod, run)
        elif run is None and not is_finished(pod):
            address = new_address()
            run = _Run(address, controller_for(pod, address, self._plane, self._site))
            if run.controller:
                run.controller.start()
            self._runs[uid] = run
            self._advance(pod, run)
        elif run and run.exit_code is None:
            self._advance(pod, run)

    def _advance(self, pod: Json, run: _Run) -> None:
        age = time.monotonic() - run.started
        if run.controller:
            if run.controller.dead and age > _RESTART_SECONDS:
                run.started = time.monotonic()
                run.controller.start()
            ready = not run.controller.dead and (run.ready or run.controller.is_ready())
            if ready != run.ready:
                self._report(pod, run, ready=ready)
        elif run.ready is None:
            self._report(pod, run, ready=True)
        elif pod["spec"]["restartPolicy"] != "Always" and age >= _number(
            pod, RUN_SECONDS, _DEFAULT_SECONDS
        ):
            self._report(pod, run, exit_code=_number(pod, EXIT_CODE, 0) % 256)

    def _terminate(self, pod: Json, run: _Run | None) -> None:
        if run and run.exit_code is None:
            if run.controller:
                run.controller.stop(grace_seconds=5)  # time to hand over its leader lease
            self._report(pod, run, exit_code=143)
        if pod["metadata"].get("deletionGracePeriodSeconds"):
            self._plane.kube.delete(_path(pod), gracePeriodSeconds="0")

    def _report(
        self, pod: Json, run: _Run, *, ready: bool = False, exit_code: int | None = None
    ) -> None:
        now = timestamp()
        state: Json = {"running": {"startedAt": run.started_at}}
        phase = "Running"
        if exit_code is not None:
            ending = {"exitCode": exit_code, "startedAt": run.started_at, "finishedAt": now}
            state, phase = {"terminated": ending}, "Failed" if exit_code else "Succeeded"
        conditions = {
            "PodScheduled": True,
            "Initialized": True,
            "ContainersReady": ready,
            "Ready": ready,
        }
        others = [c for c in pod["status"].get("conditions", []) if c["type"] not in conditions]
        status = {
            "phase": phase,
            "startTime": run.started_at,
            "podIP": run.address,
            "podIPs": [{"ip": run.address}],
            "conditions": others
            + [
                {"type": kind, "status": str(holds), "lastTransitionTime": now}
                for kind, holds in conditions.items()
            ],
            "containerStatuses": [
                {
                    "name": container["name"],
                    "image": container["image"],
                    "imageID": "",
                    "ready": ready,
                    "restartCount": 0,
                    "state": state,
                }
                for container in pod["spec"]["containers"]
            ],
        }
        self._plane.kube.patch(f"{_path(pod)}/status", {"status": status})
        run.ready, run.exit_code = ready, exit_code


def _path(pod: Json) -> str:
    return api_path("v1", "pods", pod["metadata"]["namespace"], pod["metadata"]["name"])


def _number(pod: Json, annotation: str, default: int) -> int:
    text = pod["metadata"].get("annotations", {}).get(annotation, "")
    return int(text) if text.isdecimal() else default
