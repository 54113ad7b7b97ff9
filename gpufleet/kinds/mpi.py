"""The MPI operator's MPIJob."""

from gpufleet import cel
from gpufleet.kinds.base import Kind, refusal
from gpufleet.kinds.kubeflow import PRIORITY_RULE, drop_priority_class, pod_sets_by_role
from gpufleet.kinds.operator import GITHUB, Manifest, Operator, PinnedFile, Right


def _adapt(obj: Manifest, gang_scheduler: str | None) -> Manifest | None:
    if obj["metadata"]["name"].startswith("kubeflow-mpijobs-"):  # roles for Kubeflow's own users
        return None
    if obj["kind"] == "Deployment" and gang_scheduler:
        (container,) = obj["spec"]["template"]["spec"]["containers"]
        container["args"].append(f"--gang-scheduling={gang_scheduler}")
    return obj


_OPERATOR = Operator(
    name="mpi-operator",
    location=f"{GITHUB}/kubeflow/mpi-operator/v{{version}}/deploy/v2beta1",
    version="0.8.2",
    image="docker.io/mpioperator/mpi-operator",
    namespace="mpi-operator",
    component="MpiOperator",
    uses_gangs=True,
    files=(
        PinnedFile(
            "mpi-operator.yaml", "a7eafe901bebde1410ae0448c2d1ada214a64b2686f6aa44e74eff978573033f"
        ),
    ),
    image_tag="{version}",
    # It writes a launcher's status to resume it.
    extra_rights=(Right("batch", "jobs/status", "update"),),
    adapt=_adapt,
)

_REPLICAS, _ROLES = "spec.mpiReplicaSpecs", ("Launcher", "Worker")
_ROLE_SPECS = f"object.{_REPLICAS}"
_LAST_INDEX = f"string({cel.get(_ROLE_SPECS, 'Worker.replicas', '1')} - 1)"
_LONGEST_HOST = f"(variables.name + '-worker-' + {_LAST_INDEX})"
_CLEAN_UP = "spec.runPolicy.cleanPodPolicy"
# The operator has no webhook. It finds these faults only on a worker, after the nodes are bought.
_OPERATORS_CHECKS = (
    refusal(
        f"variables.name != '' && !{_LONGEST_HOST}.matches('^[a-z][-a-z0-9]{{0,62}}$')",
        "the MPI operator takes a name of letters, digits and hyphens that starts with a letter, "
        "and that with -worker-N has up to 63 of them: change metadata.name",
    ),
    refusal(
        f"!('Launcher' in {_ROLE_SPECS}) || {cel.get(_ROLE_SPECS, 'Launcher.replicas', '1')} != 1",
        f"an MPIJob needs exactly one launcher: give {_REPLICAS}.Launcher with replicas: 1",
    ),
    refusal(
        f"'Worker' in {_ROLE_SPECS} && {cel.get(_ROLE_SPECS, 'Worker.replicas', '0')} < 1",
        f"{_REPLICAS}.Worker has no replicas: set its replicas to 1 or more, or remove it",
    ),
    *(
        refusal(
            f"""!({cel.get(_ROLE_SPECS, f"{role}.restartPolicy", "''")}
                in ['', 'Never', 'OnFailure'])""",
            f"{_REPLICAS}.{role}.restartPolicy is not one that the MPI operator takes: "
            "set it to Never or OnFailure",
        )
        for role in _ROLES
    ),
    refusal(
        f"""!({cel.get("object", _CLEAN_UP, "'None'")} in ['None', 'Running', 'All'])""",
        f"{_CLEAN_UP} is not one that the MPI operator takes: set it to None, Running or All",
    ),
    *(
        refusal(f"{cel.get('object', path, '0')} < 0", f"{path} is negative: set it to 0 or more")
        for path in (
            "spec.slotsPerWorker",
            "spec.runPolicy.backoffLimit",
            "spec.runPolicy.activeDeadlineSeconds",
        )
    ),
)

MPI = Kind(
    name="mpi",
    integration="kubeflow.org/mpijob",
    stopped_status='{"replicaStatuses": null}',
    group="kubeflow.org",
    version="v2beta1",
    kind="MPIJob",
    plural="mpijobs",
    pod_sets_cel=pod_sets_by_role(_REPLICAS, _ROLES),
    map_keys=((_REPLICAS, _ROLES),),
    managed_by_path="spec.runPolicy.managedBy",
    operator=_OPERATOR,
    pod_label="training.kubeflow.org/job-name",
    rules=(PRIORITY_RULE, *_OPERATORS_CHECKS),
    own_controller="kubeflow.org/mpi-operator",
    suspend_path="spec.runPolicy.suspend",
    deadline_path="spec.runPolicy.activeDeadlineSeconds",
    ttl_paths=("spec.runPolicy.ttlSecondsAfterFinished",),
    creates_cel="['ConfigMap/' + variables.name + '-config', 'Secret/' + variables.name + '-ssh']",
    fit=drop_priority_class,
)
