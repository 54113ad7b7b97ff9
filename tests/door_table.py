"""For every rule of the front door, a job that breaks it beside the nearest that does not.

tests/unit/test_door.py holds the table against `check` and `submit`, and tests/e2e/test_door.py
against the API server.
"""

from typing import NamedTuple

from gpufleet.kube import labels
from tests.builders import h100
from tests.job_table import IOWA, VIRGINIA, container
from tests.jobs import H100, job, jobset, mpijob, patched, pod, rayjob, trainjob, with_spec

GPU = "nvidia.com/gpu"
# One fleet with something for every rule.
CHANGES = {
    "frameworks": ["mpi", "ray", "trainer"],
    "workers.iowa.pools.l4": {"machine": "g2-standard-24", "capacity": "on-demand", "maxNodes": 2},
    "workers.iowa.pools.h200": h100(machine="a3-ultragpu-8g", gpuDirect=True),
    "workers.iowa.pools.small": {"machine": "g2-standard-8", "capacity": "spot", "maxNodes": 2},
    "workers.iowa.pools.tpu": {"machine": "ct6e-standard-4t", "capacity": "spot", "maxNodes": 2},
    "workers.virginia.pools.l4": {"machine": "g2-standard-24", "capacity": "spot", "maxNodes": 2},
    "workers.virginia.pools.cpu": {
        "machine": "n2-standard-32",
        "capacity": "on-demand",
        "maxNodes": 2,
    },
    "teams.research.quota": {
        "h100": {"guaranteed": 48, "limit": 96},
        "h200": {"guaranteed": 16, "maxRunTime": "1h"},
        "l4": 4,
        "tpu-v6e": 8,
        "cpu": 32,
    },
    "teams.research.members": ["user:member@example.com"],
    "teams.research.interactive": "1h",
    "teams.research.secrets": {"hub": {"token": {"secure": "v1:ciphertext"}}},
    "teams.research.configMaps": {"settings": {"epochs": 3}},
    "teams.research.buckets": {"checkpoints": {"name": "my-checkpoints", "location": "US"}},
    "teams.research.existing": {"claims": ["scratch"], "services": ["standing"]},
    "teams.product.members": ["group:product@example.com"],
    "teams.small": {"quota": {"h100": 8}},
}
AUTOPILOT_MANAGER = {**CHANGES, "manager.mode": "autopilot"}

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_BLOCK = labels.TOPOLOGY_LEVELS[0]
_HOUR = {labels.MAX_EXEC_TIME: "3600"}
_SPOT = [{"key": labels.SPOT, "operator": "Exists"}]
_L4 = {labels.GPU_TYPE: "nvidia-l4"}
_EIGHT = {GPU: 8}
_CLAIM = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}
_KEEP = {labels.SAFE_TO_EVICT: "false"}


class Case(NamedTuple):
    rule: str
    # What the refusal must say, beside the rule's name.
    names: str
    refused: dict
    accepted: dict


def iowa(gpus=8, **spec):
    return pod(gpus, region=IOWA, **spec)


def affinity(*terms):
    """Each term is a list of (key, operator, *values)."""
    listed = [
        {
            "matchExpressions": [
                {"key": key, "operator": operator, **({"values": values} if values else {})}
                for key, operator, *values in term
            ]
        }
        for term in terms
    ]
    return {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": listed}}}


def apart(key=labels.HOSTNAME):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": "a"}}}
    return {"podAntiAffinity": {_REQUIRED: [term]}}


def main(gpus=8, **fields):
    return [{**container(gpus=gpus, cpu=1), **fields}]


def l4(gpus=1, selector=None, **spec):
    return pod(gpus, nodeSelector={**_L4, **(selector or {})}, **spec)


def tpu(shape):
    selector = {labels.TPU_TOPOLOGY: shape} if shape else {}
    return jobset(
        pod(0, resources={"google.com/tpu": 4}, nodeSelector=selector, tolerations=_SPOT),
        queue="tpu-v6e",
    )


def networked(network):
    interfaces = f'[{{"network": "default"}},\n {{"interfaceName":"eth2","network":"{network}"}}]'
    template = pod(nodeSelector={}, annotations={"networking.gke.io/interfaces": interfaces})
    return jobset(template, queue="h200", labels=_HOUR)


def sliced(pods):
    annotations = {labels.SLICE_TOPOLOGY: _BLOCK, labels.SLICE_SIZE: "2"}
    return jobset(pod(annotations=annotations), pods)


def many_parts(count):
    parts = [
        {**jobset(iowa(1))["spec"]["replicatedJobs"][0], "name": f"p{n}"} for n in range(count)
    ]
    return with_spec(jobset(), replicatedJobs=parts)


def indexed(subdomain, **fields):
    template = iowa(subdomain=subdomain, containers=main(**fields))
    return with_spec(job(template, 2, name="ranks"), completionMode="Indexed")


def child_ttl(seconds):
    manifest = jobset()
    manifest["spec"]["replicatedJobs"][0]["template"]["spec"]["ttlSecondsAfterFinished"] = seconds
    return manifest


def mpi(**policy):
    return with_spec(mpijob(pod(), pod(0)), runPolicy=policy)


def mpi_named(name, workers=2):
    return mpijob(pod(1), pod(0), workers, name=name)


def mpi_role(role, **fields):
    """An MPIJob in which that role has only its template and `fields`."""
    manifest = mpi()
    roles = manifest["spec"]["mpiReplicaSpecs"]
    roles[role] = {"template": roles[role]["template"], **fields}
    return manifest


def mpi_without(role):
    manifest = mpijob(pod(), pod())
    del manifest["spec"]["mpiReplicaSpecs"][role]
    return manifest


def deepspeed(nodes, team):
    manifest = trainjob("deepspeed-distributed", _EIGHT, nodes, team=team)
    region = {"spec": {"nodeSelector": {labels.REGION: IOWA}}}
    return patched(patched(manifest, region), region, part="launcher")


def torch(*templates):
    return patched(trainjob("torch-distributed", _EIGHT), *templates)


def selecting(**selector):
    return {"spec": {"nodeSelector": {getattr(labels, k): v for k, v in selector.items()}}}


def volume(**source):
    return jobset(pod(volumes=[{"name": "v", **source}]))


def on_autopilot(names, **spec):
    """Refused only because Autopilot might get it."""
    return Case("hostAccess", names, jobset(pod(**spec)), jobset(iowa(**spec)))


def secured(names, **context):
    return on_autopilot(names, containers=main(securityContext=context))


def _handlers():
    action = {"host": "example.com", "port": 80}
    for probe in ("livenessProbe", "readinessProbe", "startupProbe"):
        yield probe, {probe: {"tcpSocket": action}}
    for hook in ("postStart", "preStop"):
        yield hook, {"lifecycle": {hook: {"httpGet": action}}}


_UNCONFINED = {"type": "Unconfined"}
_CONTEXTS = {
    "seccompProfile": _UNCONFINED,
    "appArmorProfile": _UNCONFINED,
    "seLinuxOptions": {"type": "spc_t"},
}
# Each is also a pod that Pod Security's `baseline` level refuses.
BASELINE = {
    **{field: on_autopilot(field, **{field: True}) for field in ("hostPID", "hostIPC")},
    "hostNetwork": on_autopilot("hostNetwork", hostNetwork=True),
    "hostPath": on_autopilot("volumes[v]", volumes=[{"name": "v", "hostPath": {"path": "/sys"}}]),
    "a sysctl": on_autopilot(
        "net.core.somaxconn",
        securityContext={"sysctls": [{"name": "net.core.somaxconn", "value": "1"}]},
    ),
    **{f"a pod's {k}": on_autopilot(k, securityContext={k: v}) for k, v in _CONTEXTS.items()},
    **{f"a container's {k}": secured(k, **{k: v}) for k, v in _CONTEXTS.items()},
    "an AppArmor annotation": on_autopilot(
        "apparmor",
        annotations={"container.apparmor.security.beta.kubernetes.io/main": "unconfined"},
    ),
    "privileged": secured("privileged", privileged=True),
    "IPC_LOCK": secured("add[IPC_LOCK]", capabilities={"add": ["CHOWN", "IPC_LOCK"]}),
    "a host port": on_autopilot(
        "hostPort", containers=main(ports=[{"containerPort": 80, "hostPort": 80}])
    ),
    **{f"a host in {k}": on_autopilot(k, containers=main(**v)) for k, v in _handlers()},
}

_QUOTA = {
    "no queue": Case("unknownQueue", "names no queue", job(queue=None), job()),
    "an unknown queue": Case("unknownQueue", "no queue old", job(queue="old"), job()),
    "larger than any pool": Case("tooLarge", "88 h100", job(nodes=11), job(nodes=10)),
    "above the team's limit": Case(
        "tooLarge", "can get 8", *(job(nodes=nodes, team="small") for nodes in (2, 1))
    ),
    "a one-node DeepSpeed job has two pods": Case(
        "tooLarge", "16 h100", deepspeed(1, "small"), deepspeed(1, "research")
    ),
    "nine GPUs in a pod": Case("podTooLarge", "the 8 h100", job(pod(9)), job(pod(8))),
    "a sidecar before an init container": Case(
        "podTooLarge",
        "the 8 h100",
        *(
            job(iowa(containers=main(1), initContainers=order))
            for order in (
                [container("s", 2, sidecar=True), container("i", 7)],
                [container("i", 7), container("s", 2, sidecar=True)],
            )
        ),
    ),
    "a TPU in a GPU queue": Case(
        "foreignResource",
        "google.com/tpu",
        job(pod(resources={"google.com/tpu": 4})),
        job(iowa(resources={"google.com/tpu": 0})),
    ),
    "no GPUs in a GPU queue": Case(
        "noAccelerators", "use the queue cpu", job(pod(0)), job(pod(0), queue="cpu")
    ),
    "nothing requested": Case(
        "noRequests",
        "requests.cpu",
        jobset(pod(0, containers=[container()]), queue="cpu"),
        jobset(pod(0, containers=[container(cpu="1m")]), queue="cpu"),
    ),
    "much CPU work beside one GPU": Case(
        "tooMuchCpu",
        "teams.research.cpuPerAccelerator",
        *(jobset(iowa(1), launcher=iowa(0, resources={"cpu": cpu})) for cpu in ("12001m", "12")),
    ),
    "much memory beside one GPU": Case(
        "tooMuchCpu",
        "13 vCPUs",
        *(jobset(iowa(1), launcher=iowa(0, resources={"memory": m})) for m in ("79Gi", "78Gi")),
    ),
    "a request without a limit": Case(
        "requestWithoutLimit",
        f"limits: {{{GPU}: 1}}",
        jobset(pod(containers=[container(**{GPU: 1})])),
        jobset(pod(containers=[container(gpus=1)])),
    ),
    "a node name": Case("aroundQuota", ".nodeName", job(pod(nodeName="a")), job(pod(nodeName=""))),
    "a resource claim": Case(
        "aroundQuota",
        ".resourceClaims",
        jobset(pod(resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])),
        jobset(pod(resourceClaims=[])),
    ),
    "a pod priority": Case(
        "aroundQuota",
        ".priorityClassName",
        jobset(pod(priorityClassName="high")),
        jobset(labels={labels.PRIORITY_CLASS: "high"}),
    ),
    "an MPIJob's priority": Case(
        "aroundQuota",
        "schedulingPolicy.priorityClass",
        mpi(schedulingPolicy={"priorityClass": "high"}),
        mpi(schedulingPolicy={"minAvailable": 3}),
    ),
    "a compute class": Case(
        "aroundQuota",
        "nodeSelector[cloud.google.com/compute-class]",
        jobset(l4(selector={labels.COMPUTE_CLASS: "Accelerator"}), queue="l4"),
        jobset(l4(), queue="l4"),
    ),
    "a hand-made request": Case(
        "ownProvisioning",
        labels.CONSUMES_REQUEST,
        job(pod(annotations={labels.CONSUMES_REQUEST: "mine"})),
        job(),
    ),
    "nodes for eight days": Case(
        "runDuration",
        labels.RUN_DURATION,
        *(job(annotations={labels.RUN_DURATION: time}) for time in ("604801", "604800")),
    ),
    "no run time": Case(
        "runTime",
        "3600",
        jobset(pod(nodeSelector={}), queue="h200"),
        jobset(pod(nodeSelector={}), queue="h200", labels=_HOUR),
    ),
    "too long a run time": Case(
        "runTime",
        "at most 3600",
        jobset(pod(nodeSelector={}), queue="h200", labels={labels.MAX_EXEC_TIME: "3601"}),
        jobset(pod(nodeSelector={}), queue="h200", labels=_HOUR),
    ),
    "an unknown priority": Case(
        "priority",
        "urgent",
        *(job(labels={labels.PRIORITY_CLASS: name}) for name in ("urgent", "low")),
    ),
}

_TEMPLATES = {
    "19 pod templates": Case("podSetCount", "19 pod", many_parts(19), many_parts(18)),
    "no containers": Case(
        "noContainers",
        "[launcher]",
        jobset(launcher=pod(0, containers=[])),
        jobset(launcher=pod(0, containers=[container()])),
    ),
    "an init container named as a container": Case(
        "sameName",
        "one name",
        *(jobset(pod(initContainers=[container(name)])) for name in ("main", "first")),
    ),
    "no image": Case(
        "noImage", "containers[main]", jobset(pod(containers=main(image=""))), jobset()
    ),
    "a request above its limit": Case(
        "requestAboveLimit",
        "more cpu",
        *(
            jobset(pod(containers=[container(gpus=8, cpu=cpu, limits={"cpu": "0.3"})]))
            for cpu in ("301m", "300m")
        ),
    ),
    "fewer GPUs requested than the limit": Case(
        "unequalDevices",
        GPU,
        *(jobset(pod(containers=[container(gpus=8, **{GPU: n})])) for n in (4, 8)),
    ),
    "half a GPU": Case("partOfDevice", "whole number", jobset(pod("500m")), jobset(pod("1000m"))),
    "pods that never end": Case(
        "endlessPods",
        "restartPolicy",
        *(jobset(pod(restartPolicy=policy)) for policy in ("Always", "OnFailure")),
    ),
    "an account": Case(
        "missingData",
        "ServiceAccount trainer",
        *(job(pod(serviceAccountName=name)) for name in ("trainer", "workload")),
    ),
    "a claim": Case(
        "missingData",
        "teams.research.existing.claims",
        *(volume(persistentVolumeClaim={"claimName": name}) for name in ("scrach", "scratch")),
    ),
    "a Secret's volume": Case(
        "missingData",
        "Secret other",
        *(
            volume(secret={"secretName": "other", "optional": optional})
            for optional in (False, True)
        ),
    ),
    "a projected ConfigMap": Case(
        "missingData",
        "ConfigMap other",
        *(
            volume(projected={"sources": [{"configMap": {"name": name}}]})
            for name in ("other", "settings")
        ),
    ),
    "a Secret's key": Case(
        "missingData",
        "containers[main].env names the Secret other",
        *(
            jobset(pod(containers=main(env=[{"name": "A", "valueFrom": {"secretKeyRef": ref}}])))
            for ref in ({"name": "other", "key": "token"}, {"name": "hub", "key": "token"})
        ),
    ),
    "a whole ConfigMap": Case(
        "missingData",
        ".envFrom",
        *(
            jobset(pod(containers=main(envFrom=[{"configMapRef": {"name": name}}])))
            for name in ("other", "settings")
        ),
    ),
    "a claim in an earlier runtimePatch": Case(
        "missingData",
        "claim other",
        *(
            torch(
                {"spec": {"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": n}}]}},
                {"spec": {"volumes": [{"name": "b", "emptyDir": {}}]}},
            )
            for n in ("other", "checkpoints")
        ),
    ),
}

_NODES = {
    "another accelerator": Case(
        "otherAccelerator", ".nodeSelector", job(pod(nodeSelector=_L4)), job(pod(nodeSelector=H100))
    ),
    "another accelerator by affinity": Case(
        "otherAccelerator",
        ".affinity",
        *(
            jobset(pod(nodeSelector={}, affinity=affinity([(labels.GPU_TYPE, "In", *types)])))
            for types in (["nvidia-l4"], ["nvidia-l4", "nvidia-h100-80gb"])
        ),
    ),
    "a launcher on a GPU node": Case(
        "idleAccelerator",
        "[launcher]",
        *(jobset(launcher=pod(0, nodeSelector=selector)) for selector in (H100, {})),
    ),
    "a region without a worker": Case(
        "otherRegion", VIRGINIA, job(pod(region="europe-west4")), job(pod(region=VIRGINIA))
    ),
    "a region in an earlier runtimePatch": Case(
        "otherRegion",
        "spec.runtimePatches[node].nodeSelector",
        torch(selecting(REGION="europe-west4"), selecting(GPU_TYPE="nvidia-h100-80gb")),
        torch(selecting(REGION="europe-west4"), selecting(REGION=IOWA)),
    ),
    "an old pool": Case(
        "noSuchNode",
        "gke-nodepool: old",
        *(
            jobset(pod(nodeSelector={labels.REGION: IOWA, labels.NODE_POOL: pool}))
            for pool in ("old", "h100")
        ),
    ),
    "a label of another cluster": Case(
        "noSuchNode",
        "example.com/team Exists",
        *(
            jobset(iowa(affinity=affinity([("example.com/team", operator)])))
            for operator in ("Exists", "DoesNotExist")
        ),
    ),
    "Spot where there is none": Case(
        "noSuchNode",
        labels.SPOT,
        jobset(
            pod(nodeSelector={labels.SPOT: "true"}, tolerations=_SPOT), queue="h200", labels=_HOUR
        ),
        jobset(l4(selector={labels.SPOT: "true"}, tolerations=_SPOT), queue="l4"),
    ),
    "a network": Case("noSuchNetwork", "vpc1", networked("vpc1"), networked("rdma-0")),
    "a network's device": Case(
        "noSuchNetwork",
        "rdma-0",
        *(
            jobset(
                pod(nodeSelector={}, resources={"networking.gke.io.networks/rdma-0": 1}),
                queue=queue,
                labels=_HOUR,
            )
            for queue in ("h100", "h200")
        ),
    ),
    "a runtime class": Case(
        "noSuchRuntimeClass", "nvidia", jobset(pod(runtimeClassName="nvidia")), jobset()
    ),
    "a scheduler": Case(
        "noSuchScheduler",
        "volcano",
        *(job(pod(schedulerName=name)) for name in ("volcano", "default-scheduler")),
    ),
    "a scheduling gate": Case(
        "schedulingGate",
        "example.com/wait",
        jobset(pod(schedulingGates=[{"name": "example.com/wait"}])),
        jobset(pod(schedulingGates=[])),
    ),
    "huge pages": Case(
        "noHugePages", "hugepages-2Mi", jobset(pod(resources={"hugepages-2Mi": "2Gi"})), jobset()
    ),
    "Spot without its toleration": Case(
        "spotOnly",
        ".tolerations",
        *(
            jobset(l4(selector={labels.REGION: VIRGINIA}, tolerations=tolerations), queue="l4")
            for tolerations in ([], _SPOT)
        ),
    ),
    "no TPU slice": Case("tpuSlice", "2x2", tpu(None), tpu("2x2")),
    "another TPU slice": Case("tpuSlice", "2x2", tpu("4x4"), tpu("2x2")),
    "topology without a worker for it": Case(
        "noTopology",
        "podset-*-topology",
        jobset(pod(0, annotations={labels.PREFERRED_TOPOLOGY: labels.HOSTNAME}), queue="cpu"),
        jobset(pod(annotations={labels.PREFERRED_TOPOLOGY: labels.HOSTNAME})),
    ),
    **{
        f"an unknown level in {key}": Case(
            "unknownLevel",
            key,
            *(job(pod(annotations={key: level})) for level in ("example.com/rack", _BLOCK)),
        )
        for key in (labels.PREFERRED_TOPOLOGY, labels.REQUIRED_TOPOLOGY)
    },
    "the remainder of a slice": Case("sliceRemainder", "5 pods", sliced(5), sliced(4)),
    "two nodes on one host": Case(
        "topologyTooTight",
        "all 2 pods",
        *(job(pod(n, annotations={labels.REQUIRED_TOPOLOGY: labels.HOSTNAME}), 2) for n in (5, 4)),
    ),
    **{
        f"more {resource} than a node": Case(
            "nodeTooSmall",
            f"{more} {resource}",
            *(job(iowa(resources={resource: amount})) for amount in (more, enough)),
        )
        for resource, more, enough in [
            ("cpu", "208", "207"),
            ("memory", "1828Gi", "1827Gi"),
            ("ephemeral-storage", "5301Gi", "5300Gi"),
        ]
    },
    "pod-level resources": Case(
        "nodeTooSmall",
        "300 cpu",
        *(
            jobset({"spec": {**iowa()["spec"], "resources": {"requests": {"cpu": cpu}}}})
            for cpu in ("300", "200")
        ),
    ),
    "more GPUs than the selected node": Case(
        "nodeTooSmall",
        f"2 {GPU}",
        *(
            jobset(
                l4(n, {labels.NODE_POOL: "small", labels.REGION: IOWA}, tolerations=_SPOT),
                queue="l4",
            )
            for n in (2, 1)
        ),
    ),
    "larger than the selected worker": Case(
        "poolTooSmall", "5 pods", *(job(pod(region=VIRGINIA), nodes) for nodes in (5, 4))
    ),
    "pods that waste too much of each node": Case(
        "poolTooSmall", "11 pods", *(job(iowa(5), nodes) for nodes in (11, 10))
    ),
    "two GPU pod shapes": Case(
        "severalShapes", "[workers]", *(jobset(iowa(), launcher=iowa(n)) for n in (4, 8))
    ),
    "an ephemeral volume": Case(
        "ephemeralVolume",
        ".volumes",
        volume(ephemeral={"volumeClaimTemplate": _CLAIM}),
        jobset(
            l4(volumes=[{"name": "v", "ephemeral": {"volumeClaimTemplate": _CLAIM}}]), queue="l4"
        ),
    ),
    "anti-affinity of whole nodes": Case(
        "antiAffinity",
        "podAntiAffinity",
        jobset(pod(affinity=apart())),
        jobset(l4(affinity=apart()), queue="l4"),
    ),
    "anti-affinity of small pods": Case(
        "antiAffinity", "podAntiAffinity", jobset(pod(1, affinity=apart())), jobset(pod(1))
    ),
    "pods in two regions": Case(
        "noWorker",
        "no one worker",
        *(jobset(iowa(), launcher=pod(0, region=region)) for region in (VIRGINIA, IOWA)),
    ),
}

_LIFETIME = {
    "somebody else as the owner": Case(
        "owner", labels.OWNER, job(annotations={labels.OWNER: "other@example.com"}), job()
    ),
    **{
        f"a short TTL on {name}": Case("shortTtl", at, build(59), build(60))
        for name, at, build in [
            ("a Job", "spec.ttl", lambda n: with_spec(job(), ttlSecondsAfterFinished=n)),
            ("a JobSet", "spec.ttl", lambda n: with_spec(jobset(), ttlSecondsAfterFinished=n)),
            ("a JobSet's Job", "[workers].template.spec.ttl", child_ttl),
            ("an MPIJob", "spec.runPolicy.ttl", lambda n: mpi(ttlSecondsAfterFinished=n)),
        ]
    },
    **{
        f"another manager of {build()['kind']}": Case(
            "unmanaged",
            "spec.managedBy",
            *(with_spec(build(), managedBy=name) for name in ("example.com/me", labels.MULTIKUEUE)),
        )
        for build in (job, jobset)
    },
}

_KINDS = {
    "a headless Service": Case("peerService", "peers", indexed("peers"), indexed("standing")),
    "a headless Service that the command names": Case(
        "peerService",
        "use a JobSet",
        *(indexed(name, args=[f"--master=ranks-0.{name}"]) for name in ("peers", "standing")),
    ),
    "Flux": Case(
        "ofKind",
        "Flux",
        *(trainjob(name, _EIGHT) for name in ("flux-distributed", "torch-distributed")),
    ),
    "nine runtimePatches": Case(
        "tooManyPatches", "more than 8", *(torch(*[selecting(REGION=IOWA)] * n) for n in (9, 8))
    ),
    **{
        f"an MPIJob with {name}": Case("ofKind", word, refused, accepted)
        for name, word, refused, accepted in [
            ("a dot in its name", "metadata.name", *map(mpi_named, ("llama-3.1", "llama-3-1"))),
            ("a digit first", "metadata.name", *map(mpi_named, ("70b", "b70"))),
            ("a long name", "metadata.name", *(mpi_named("a" * 54, n) for n in (11, 10))),
            ("no launcher", "Launcher", *map(mpi_without, ("Launcher", "Worker"))),
            ("two launchers", "Launcher", mpi_role("Launcher", replicas=2), mpi_role("Launcher")),
            ("uncounted workers", "Worker", mpi_role("Worker"), mpi_role("Worker", replicas=1)),
            *(
                (
                    f"a {role} that restarts by exit code",
                    f"{role}.restartPolicy",
                    *(
                        mpi_role(role, replicas=1, restartPolicy=policy)
                        for policy in ("ExitCode", "OnFailure")
                    ),
                )
                for role in ("Launcher", "Worker")
            ),
            (
                "an unknown way to clean up",
                "cleanPodPolicy",
                *(mpi(cleanPodPolicy=policy) for policy in ("running", "Running")),
            ),
            ("negative retries", "backoffLimit", *(mpi(backoffLimit=n) for n in (-1, 0))),
            ("a negative deadline", "Deadline", *(mpi(activeDeadlineSeconds=n) for n in (-1, 60))),
            ("negative slots", "slots", *(with_spec(mpi(), slotsPerWorker=n) for n in (-1, 8))),
        ]
    },
    **{
        f"a RayJob with {name}": Case("ofKind", name, rayjob(**refused), rayjob(**accepted))
        for name, refused, accepted in [
            ("clusterSelector", {"spec": {"clusterSelector": {"ray.io/cluster": "a"}}}, {}),
            ("shutdownAfterJobFinishes", {"spec": {"shutdownAfterJobFinishes": False}}, {}),
            (
                "deletionStrategy",
                {
                    "spec": {
                        "deletionStrategy": {
                            "onSuccess": {"policy": "DeleteSelf"},
                            "onFailure": {"policy": "DeleteSelf"},
                        }
                    }
                },
                {},
            ),
            (
                "enableInTreeAutoscaling",
                {"cluster": {"enableInTreeAutoscaling": True}},
                {"cluster": {"enableInTreeAutoscaling": False}},
            ),
            (
                "InteractiveMode",
                {"spec": {"submissionMode": "InteractiveMode"}},
                {"spec": {"submissionMode": "HTTPMode"}},
            ),
            ("spec.entrypoint", {"spec": {"entrypoint": ""}}, {}),
            (
                "SidecarMode",
                {"spec": {"submissionMode": "SidecarMode", "submitterPodTemplate": pod(0)}},
                {"spec": {"submissionMode": "SidecarMode"}},
            ),
            ("metadata.name", {"name": "a" * 48}, {"name": "a" * 47}),
            ("minReplicas", {"group": {"minReplicas": 3}}, {"group": {"minReplicas": 2}}),
            ("suspend", {"group": {"suspend": True}}, {"group": {"suspend": False}}),
        ]
    },
}

_WINDOWS = {"windowsOptions": {"hostProcess": True}}
_AUTOPILOT = {
    **BASELINE,
    # The API server would not even take these as a pod.
    "procMount": secured("procMount", procMount="Unmasked"),
    "a pod's host process": on_autopilot("windowsOptions", securityContext=_WINDOWS),
    "a container's host process": secured("windowsOptions", **_WINDOWS),
    "host access kept away by affinity": Case(
        "hostAccess",
        "hostPID",
        *(
            jobset(pod(hostPID=True, affinity=affinity([(labels.REGION, "NotIn", region)])))
            for region in (IOWA, VIRGINIA)
        ),
    ),
    "an unlisted key": Case(
        "selectorKey",
        "cloud.google.com/gke-boot-disk",
        *(
            jobset(pod(nodeSelector={"cloud.google.com/gke-boot-disk": "pd-balanced", **region}))
            for region in ({}, {labels.REGION: IOWA})
        ),
    ),
    "affinity to a host": Case(
        "selectorKey",
        labels.HOSTNAME,
        *(
            jobset(make_pod(affinity=affinity([(labels.HOSTNAME, "NotIn", "bad")])))
            for make_pod in (pod, iowa)
        ),
    ),
    "affinity to a host in one of two terms": Case(
        "selectorKey",
        ".affinity",
        *(
            jobset(
                make_pod(
                    affinity=affinity([(labels.HOSTNAME, "Exists")], [(labels.ZONE, "Exists")])
                )
            )
            for make_pod in (pod, iowa)
        ),
    ),
    "a launcher that tolerates GPUs": Case(
        "idleToleration",
        ".tolerations",
        *(
            jobset(launcher=make_pod(0, tolerations=[{"key": GPU, "operator": "Exists"}]))
            for make_pod in (pod, iowa)
        ),
    ),
    "a launcher that asks for 0 GPUs": Case(
        "idleToleration",
        f"0 {GPU}",
        *(jobset(launcher=make_pod(0, resources={GPU: 0})) for make_pod in (pod, iowa)),
    ),
    **{
        f"more {resource} than Autopilot gives": Case(
            rule, most, *(jobset(pod(resources={resource: amount})) for amount in (more, most))
        )
        for rule, resource, more, most in [
            ("tooMuchStorage", "ephemeral-storage", "5251Gi", "5250Gi"),
            ("tooLargeForAutopilot", "cpu", "207", "206"),
            ("tooLargeForAutopilot", "memory", "1796Gi", "1795Gi"),
        ]
    },
    "a launcher's disk on Autopilot": Case(
        "tooMuchStorage",
        "10Gi",
        *(
            jobset(launcher=pod(0, resources={"ephemeral-storage": disk}))
            for disk in ("11Gi", "10Gi")
        ),
    ),
    "six GPUs": Case("acceleratorCount", "1 or 2 or 4 or 8", job(pod(6)), job(iowa(6))),
    "GPUs in an init container": Case(
        "initAccelerators",
        "initContainers[i]",
        *(jobset(make_pod(initContainers=[container("i", 1)])) for make_pod in (pod, iowa)),
    ),
    "Spot pods that forbid eviction": Case(
        "unevictableSpot",
        labels.SAFE_TO_EVICT,
        *(
            jobset(l4(tolerations=_SPOT, annotations=annotations), queue="l4")
            for annotations in (_KEEP, {})
        ),
    ),
    "a GPU leader": Case(
        "severalPodSets",
        "merge them",
        *(jobset(make_pod(), launcher=make_pod()) for make_pod in (pod, iowa)),
    ),
    "no accelerator named": Case(
        "acceleratorSelector",
        "nvidia-h100-80gb",
        *(build(pod(nodeSelector={})) for build in (job, jobset)),
    ),
    "resources that Autopilot would fill in": Case(
        "explicitResources",
        'cpu: "184", memory: "1608Gi"',
        *(
            build(pod(containers=main(securityContext={"capabilities": {"drop": ["NET_RAW"]}})))
            for build in (job, jobset)
        ),
    ),
    "NET_RAW": Case(
        "dropsNetRaw",
        "drop: [NET_RAW]",
        *(
            build(pod(containers=[{**pod()["spec"]["containers"][0], "securityContext": {}}]))
            for build in (job, jobset)
        ),
    ),
    **{
        f"a CPU pod with {refused}": Case(
            "cpuToMemory",
            "resize",
            *(job(pod(0, resources=template), queue="cpu") for template in (refused, ok)),
        )
        for refused, ok in [
            ({"cpu": "1100m"}, {"cpu": "1250m"}),
            ({"memory": "7Gi"}, {"memory": "6.5Gi"}),
            ({"memory": "1023Mi"}, {"memory": "1Gi"}),
        ]
    },
}

TABLE = {**_QUOTA, **_TEMPLATES, **_NODES, **_LIFETIME, **_KINDS, **_AUTOPILOT}

# Such a manager judges and rewrites Jobs by itself, wherever they are to run.
ON_AUTOPILOT_MANAGER = {
    "host access": Case(
        "hostAccess", "hostPID", *(build(iowa(hostPID=True)) for build in (job, jobset))
    ),
    "no accelerator named": Case(
        "acceleratorSelector",
        "nvidia-h100-80gb",
        job(pod(nodeSelector={labels.REGION: IOWA})),
        job(pod(containers=main())),
    ),
    "a Job that forbids eviction": Case(
        "tiedToAutopilot",
        labels.SAFE_TO_EVICT,
        *(build(pod(annotations=_KEEP)) for build in (job, jobset)),
    ),
}
