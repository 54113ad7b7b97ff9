"""Jobs for the fleet of `edits.BASE`, by what becomes of them."""

from gpufleet import labels
from tests.jobs import job, jobset, pod

IOWA, VIRGINIA = "us-central1", "us-east4"
BLOCK = {"kueue.x-k8s.io/podset-preferred-topology": labels.TOPOLOGY_LEVELS[0]}
_CLAIM = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}


def container(name="main", gpus=0, sidecar=False, limits=None, **requests):
    limits = {**(limits or {}), **({"nvidia.com/gpu": gpus} if gpus else {})}
    resources = {"requests": requests, "limits": limits}
    restart = {"restartPolicy": "Always"} if sidecar else {}
    return {"name": name, "image": "example.com/x", "resources": resources, **restart}


def on_iowa(*containers, init=()):
    return pod(region=IOWA, containers=list(containers), initContainers=list(init))


RUNS = {
    "a whole node": job(),
    "topology": job(pod(annotations=BLOCK)),
    "Autopilot with a launcher": jobset(pod(region=VIRGINIA), launcher=pod(0)),
    "a launcher that fits only beside the GPUs": jobset(
        pod(region=IOWA), launcher=pod(0, region=IOWA, resources={"cpu": "64"})
    ),
    "no GPUs": job(pod(0)),
    "millicores times three": job(on_iowa(container(gpus=1, cpu="1m", memory="0.1Gi")), nodes=3),
    "a large init container": job(
        on_iowa(container(gpus=1, cpu=1), container("b", cpu="500m"), init=[container("i", cpu=2)])
    ),
    "a sidecar before an init container": job(
        on_iowa(
            container(gpus=1, cpu=1),
            init=[container("s", sidecar=True, cpu="500m"), container("i", cpu=2)],
        )
    ),
    "a sidecar after an init container": job(
        on_iowa(
            container(gpus=1, cpu=1),
            init=[container("i", cpu=2), container("s", sidecar=True, cpu="500m")],
        )
    ),
    "limits only, in decimal units": jobset(
        on_iowa(container(gpus=2, limits={"cpu": "1e1", "memory": "200G"})), nodes=2
    ),
}
REFUSED = {
    "no queue": job(queue=None),
    "an unknown queue": job(queue="h200"),
    "larger than any pool": job(nodes=11),
    "above the team's limit": job(nodes=3, team="product"),
    "nine GPUs in a pod": job(pod(9)),
    "a TPU in a GPU queue": job(pod(resources={"google.com/tpu": 4})),
    "a request without a limit": jobset(pod(containers=[container(**{"nvidia.com/gpu": 1})])),
    "another accelerator": job(pod(nodeSelector={"cloud.google.com/gke-accelerator": "nvidia-l4"})),
    "two GPU pod shapes": jobset(launcher=pod(4)),
    "an ephemeral volume": job(
        pod(volumes=[{"name": "v", "ephemeral": {"volumeClaimTemplate": _CLAIM}}])
    ),
    "a node name": job(pod(nodeName="one")),
    "a region without a worker": job(pod(region="europe-west4")),
    "an unknown priority": job(labels={labels.PRIORITY_CLASS: "urgent"}),
    "host network on Autopilot": jobset(pod(hostNetwork=True)),
    "a Job that Autopilot rewrites": job(pod(containers=[container(gpus=8)])),
    "pods that never end": job(pod(restartPolicy="Always")),
}
STRANDED = {
    "more memory than a node": job(pod(region=IOWA, resources={"memory": "2000Gi"})),
    "larger than the selected worker": job(pod(region=VIRGINIA), nodes=5),
    "a launcher larger than any node": jobset(
        pod(region=IOWA), launcher=pod(0, region=IOWA, resources={"cpu": "300"})
    ),
}
