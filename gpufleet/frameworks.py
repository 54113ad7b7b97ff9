"""Job kinds. One entry yields Kueue's integration, worker RBAC and the front door."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Framework:
    name: str
    integration: str
    group: str
    version: str
    kind: str
    plural: str
    # CEL over `object`: a list of {at: field path, count: pods, template: pod template}.
    pod_sets_cel: str
    managed_by_path: str = "spec.managedBy"
    # Autopilot rewrites the pod templates of built-in kinds, and leaves custom resources alone.
    rewritten_by_autopilot: bool = False


def _pod_set(at: str, count: str, template: str) -> str:
    return f"{{'at': dyn({at}), 'count': dyn({count}), 'template': dyn({template})}}"


def _pods_at_once(job_spec: str) -> str:
    parallelism = f"{job_spec}.?parallelism.orValue(1)"
    return f"[int({parallelism}), int({job_spec}.?completions.orValue({parallelism}))].min()"


JOB = Framework(
    name="job",
    integration="batch/job",
    group="batch",
    version="v1",
    kind="Job",
    plural="jobs",
    pod_sets_cel="[{}]".format(
        _pod_set("'spec.template'", _pods_at_once("object.spec"), "object.spec.template")
    ),
    rewritten_by_autopilot=True,
)

JOBSET = Framework(
    name="jobset",
    integration="jobset.x-k8s.io/jobset",
    group="jobset.x-k8s.io",
    version="v1alpha2",
    kind="JobSet",
    plural="jobsets",
    pod_sets_cel="object.spec.?replicatedJobs.orValue([]).map(job, {})".format(
        _pod_set(
            "'spec.replicatedJobs[' + job.name + '].template.spec.template'",
            f"int(job.?replicas.orValue(1)) * {_pods_at_once('job.template.spec')}",
            "job.template.spec.template",
        )
    ),
)

ALWAYS_ON = (JOB, JOBSET)
FRAMEWORKS = {framework.name: framework for framework in ALWAYS_ON}
