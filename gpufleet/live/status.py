"""The fleet right now, as plain data."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from gpufleet import labels
from gpufleet.kube import Json, Kube, KubeError, api_path, condition, is_true
from gpufleet.live.connect import Clusters
from gpufleet.objects.base import KUEUE_API
from gpufleet.plan import Plan, Team, Worker
from gpufleet.plan.model import MANAGER
from gpufleet.quantity import parse_quantity

Listing = dict[str, list[Json]]
_FORBIDDEN = 403


def fleet_status(clusters: Clusters) -> dict[str, Any]:
    plan = clusters.plan
    answers = clusters.ask(plan.clusters, lambda name, kube: _read(plan, name, kube))
    manager = answers[MANAGER]
    known: Listing = {} if isinstance(manager, KubeError) else manager
    links = {item["metadata"]["name"]: item for item in known.get("multikueueclusters", [])}
    workers = {
        name: _worker(worker, answers[name], links.get(name) if known else None, bool(known))
        for name, worker in plan.workers.items()
    }
    queues = {item["metadata"]["name"]: item for item in known.get("clusterqueues", [])}
    teams = {name: _team(team, queues) for name, team in plan.teams.items()} if known else {}
    return {
        "schemaVersion": 1,
        "healthy": bool(known)
        and all(w["connected"] and w["reachable"] and not w["problem"] for w in workers.values())
        and all(queue["active"] for team in teams.values() for queue in team.values()),
        "manager": {"reachable": bool(known), "problem": None if known else _reason(manager)},
        "workers": workers,
        "teams": teams,
    }


def _read(plan: Plan, name: str, kube: Kube) -> Listing:
    listing = {"clusterqueues": kube.items(api_path(KUEUE_API, "clusterqueues"))}
    if name == MANAGER:
        listing["multikueueclusters"] = kube.items(api_path(KUEUE_API, "multikueueclusters"))
    elif any(pool.queued for pool in plan.workers[name].pools.values()):
        listing["requests"] = kube.items(api_path(labels.PROVISIONING_API, "provisioningrequests"))
    return listing


def _reason(error: object) -> str:
    if isinstance(error, KubeError) and error.status == _FORBIDDEN:
        return "you may not read its queues. Team members can use `gpufleet why`"
    return str(error)


def _worker(
    worker: Worker, answer: Listing | KubeError, link: Json | None, manager_known: bool
) -> dict[str, Any]:
    connected = is_true(link or {}, "Active") if manager_known else None
    entry: dict[str, Any] = {
        "state": "draining" if worker.draining else "active",
        "connected": connected,
        "reachable": not isinstance(answer, KubeError),
        "problem": None,
        "accelerators": {},
        "requests": [],
    }
    if connected is False:
        said = condition(link, "Active").get("message") if link else "it is not deployed"
        entry["problem"] = f"the manager is not connected to it: {said}"
    if isinstance(answer, KubeError):
        return {**entry, "problem": _reason(answer)}
    queues = {item["metadata"]["name"]: item for item in answer["clusterqueues"]}
    for name, planned in worker.queues.items():
        queue, resource = queues.get(name, {}), planned.accelerator.resource
        if not (worker.draining or is_true(queue, "Active")):
            said = condition(queue, "Active").get("message", "it is not deployed")
            entry["problem"] = f"its queue {name} takes no jobs: {said}"
        total = _nominal(queue, resource)
        used, held = (_sum(queue, key, resource) for key in ("flavorsUsage", "flavorsReservation"))
        entry["accelerators"][name] = {
            "total": total,
            "used": used,
            "awaitingNodes": held - used,
            "free": max(total - held, 0),
        }
    entry["requests"] = [
        {
            "team": request["metadata"]["namespace"],
            "name": request["metadata"]["name"],
            "pods": sum(pod_set["count"] for pod_set in request["spec"]["podSets"]),
            "since": request["metadata"]["creationTimestamp"],
            "reason": condition(request, "Provisioned").get("reason", "Queued"),
        }
        for request in answer.get("requests", [])
        if not (is_true(request, "Provisioned") or is_true(request, "Failed"))
    ]
    return entry


def _team(team: Team, queues: Mapping[str, Json]) -> dict[str, Any]:
    entries = {}
    for name, planned in team.queues.items():
        queue = queues.get(planned.name, {})
        resource = "cpu" if planned.accelerator.is_cpu else labels.QUOTA_RESOURCE
        counts = Counter({k: v for k, v in queue.get("status", {}).items() if isinstance(v, int)})
        entries[name] = {
            "active": is_true(queue, "Active"),
            "guaranteed": _nominal(queue, resource),
            "limit": planned.limit,
            "used": _sum(queue, "flavorsReservation", resource),
            "runningJobs": counts["admittedWorkloads"],
            "waitingJobs": counts["pendingWorkloads"]
            + counts["reservingWorkloads"]
            - counts["admittedWorkloads"],
        }
    return entries


def _nominal(queue: Json, resource: str) -> int:
    groups = queue.get("spec", {}).get("resourceGroups", [])
    return _total(
        [flavor for group in groups for flavor in group["flavors"]], resource, "nominalQuota"
    )


def _sum(queue: Json, key: str, resource: str) -> int:
    return _total(queue.get("status", {}).get(key, []), resource, "total")


def _total(flavors: list[Json], resource: str, field: str) -> int:
    entries = (entry for flavor in flavors for entry in flavor["resources"])
    return round(sum(parse_quantity(e.get(field, 0)) for e in entries if e["name"] == resource))
