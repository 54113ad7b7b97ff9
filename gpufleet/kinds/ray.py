"""KubeRay's RayJob."""

from collections.abc import Iterator
from typing import Any

from gpufleet import cel
from gpufleet.kinds.base import Json, Kind, pod_set, refusal
from gpufleet.kinds.operator import GITHUB, Operator, PinnedFile


def _default_start_params(schema: Any) -> Any:
    """`rayStartParams` is optional, but Kueue's webhook makes a missing one an invalid null."""
    if isinstance(schema, list):
        return [_default_start_params(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: {**value, "default": {}} if key == "rayStartParams" else _default_start_params(value)
        for key, value in schema.items()
    }


_RELEASE_COMMIT = "598eb66aa077c55ae04fa87b192238a3ec184e88"
_OPERATOR = Operator(
    name="kuberay-operator",
    location=f"{GITHUB}/ray-project/kuberay/{_RELEASE_COMMIT}/ray-operator/config",
    version="1.6.2",
    image="quay.io/kuberay/operator",
    namespace="kuberay-system",
    component="RayOperator",
    # It may read every Secret, and on the manager those hold the keys to the workers.
    runs_on_manager=False,
    files=(
        PinnedFile(
            "crd/bases/ray.io_rayjobs.yaml",
            "ecae45d9a5dc1be68f1074ba784c495ef9d439d295253b61e1bd51f7b08522f5",
        ),
        PinnedFile(
            "crd/bases/ray.io_rayclusters.yaml",
            "1d51d8c4ce065b22c2069af0ebd72ae25f4a6968e5c5f93a3106ba6fc35bcc1d",
        ),
        # A fleet takes no RayService, but the operator does not start without the kind.
        PinnedFile(
            "crd/bases/ray.io_rayservices.yaml",
            "95c639acc20ecc3cfa425d5ad0f8a7c152a336bc16d2e0deec17b62005e67fda",
        ),
        PinnedFile(
            "rbac/service_account.yaml",
            "af7a391873b7cbfe7adfd6737b40bfcb482c5e337dba5f0aacde246532f1c028",
        ),
        PinnedFile(
            "rbac/role.yaml", "8f432284c45cee4f6809d55c3ca96ecdfb576647ea7d8678ddc63e1a7e681b2e"
        ),
        PinnedFile(
            "rbac/role_binding.yaml",
            "e7ec0b5f3a7842dce935f9518c05112d7b41af12310d0efa33bc10d04bd57bf8",
        ),
        PinnedFile(
            "manager/manager.yaml",
            "f7c20d516af6100899f17d8b0e17eb2aa0f922d7b66e1db9c342ff2368ca0715",
        ),
    ),
    adapt_crd=_default_start_params,
)

_HEAD = "(has(object.spec.rayClusterSpec) ? [{}] : [])".format(
    pod_set(
        "'spec.rayClusterSpec.headGroupSpec.template.spec'",
        "1",
        "object.spec.rayClusterSpec.headGroupSpec.template",
        name="'head'",
    )
)
_WORKER_GROUPS = "object.spec.?rayClusterSpec.?workerGroupSpecs.orValue([])"
_GROUP_AT = "spec.rayClusterSpec.workerGroupSpecs[`group.groupName`]"
# The CRD defaults `replicas` to 0.
_REPLICAS = "int(group.?replicas.orValue(0))"
_GROUPS = "{}.map(group, {})".format(
    _WORKER_GROUPS,
    pod_set(
        cel.say(f"{_GROUP_AT}.template.spec"),
        f"{_REPLICAS} * [1, int(group.?numOfHosts.orValue(1))].max()",
        "group.template",
        name="group.groupName",
    ),
)
_DEFAULT_SUBMITTER = """{'spec': dyn({'containers': dyn([{
    'name': dyn('ray-job-submitter'),
    'image': dyn('that of the head'),
    'resources': dyn({
        'requests': {'cpu': '500m', 'memory': '200Mi'},
        'limits': {'cpu': '1', 'memory': '1Gi'}})}])})}"""
_MODE = "object.spec.?submissionMode.orValue('K8sJobMode')"
_HAS_SUBMITTER = f"{_MODE} == 'K8sJobMode' && has(object.spec.submitterPodTemplate)"
# In SidecarMode the default container joins the head's pod, which comes to the same sum.
_SUBMITTER = "({} in ['K8sJobMode', 'SidecarMode'] ? [{}] : [])".format(
    _MODE,
    pod_set(
        "'spec.submitterPodTemplate.spec'",
        "1",
        f"{_HAS_SUBMITTER} ? dyn(object.spec.submitterPodTemplate) : dyn({_DEFAULT_SUBMITTER})",
        name="'submitter'",
        written=_HAS_SUBMITTER,
    ),
)


def _group_refusal(condition: str, message: str, *, mendable: bool = False) -> cel.DoorRule:
    said = cel.say(_GROUP_AT + message, mendable)
    return cel.DoorRule("ofKind", cel.each(_WORKER_GROUPS, "group", condition, said))


# The manager runs no KubeRay, so a worker would find most of these faults after buying the nodes.
_RULES = (
    refusal(
        "size(object.spec.?clusterSelector.orValue({})) > 0",
        "spec.clusterSelector needs a standing RayCluster, and the fleet has none: describe one in "
        "spec.rayClusterSpec",
    ),
    refusal(
        "!object.spec.?shutdownAfterJobFinishes.orValue(false)",
        "its cluster must end with the job: set spec.shutdownAfterJobFinishes: true",
        mendable=True,
    ),
    refusal(
        "has(object.spec.deletionStrategy)",
        "spec.deletionStrategy could keep the cluster, or delete the job before the manager has "
        "seen it end: remove it",
        mendable=True,
    ),
    refusal(
        "object.spec.?rayClusterSpec.?enableInTreeAutoscaling.orValue(false)",
        "a job cannot grow once it is admitted: remove spec.rayClusterSpec.enableInTreeAutoscaling"
        ", and give each group the replicas that it needs",
    ),
    refusal(
        f"{_MODE} == 'InteractiveMode'",
        "nobody could reach the head of a job in InteractiveMode: remove spec.submissionMode",
    ),
    refusal(
        f"{_MODE} != 'InteractiveMode' && object.spec.?entrypoint.orValue('') == ''",
        "it runs nothing: set spec.entrypoint",
    ),
    refusal(
        f"""{_MODE} == 'SidecarMode'
            && (has(object.spec.submitterPodTemplate) || has(object.spec.submitterConfig)
                || variables.pods.exists(pod,
                    pod.name == 'head' && pod.spec.?restartPolicy.orValue('Never') != 'Never'))""",
        "SidecarMode takes no submitterPodTemplate, no submitterConfig and no head that restarts: "
        "remove those, or spec.submissionMode",
    ),
    refusal(
        "variables.name != '' && !variables.name.matches('^[a-z][-a-z0-9]{0,46}$')",
        "KubeRay takes a name of up to 47 letters, digits and hyphens that starts with a letter: "
        "change metadata.name",
    ),
    _group_refusal(
        f"""{_REPLICAS} < group.?minReplicas.orValue(0)
            || {_REPLICAS} > group.?maxReplicas.orValue({_REPLICAS})""",
        ".replicas is what the queue counts: set it to a number from minReplicas to maxReplicas",
    ),
    _group_refusal("group.?suspend.orValue(false)", ".suspend leaves its nodes idle: remove it"),
)


def _fit(manifest: Json) -> Iterator[str]:
    spec = manifest["spec"]
    if spec.pop("deletionStrategy", None) is not None:
        yield "Removed spec.deletionStrategy: the cluster ends with the job."
    if not spec.get("shutdownAfterJobFinishes"):
        spec["shutdownAfterJobFinishes"] = True
        yield "Set spec.shutdownAfterJobFinishes, so that the cluster ends with the job."
    for group in spec.get("rayClusterSpec", {}).get("workerGroupSpecs", []):
        if "replicas" not in group and group.get("minReplicas"):
            group["replicas"] = group["minReplicas"]
            yield f"Set the replicas of {group['groupName']} to its minReplicas."


RAY = Kind(
    name="ray",
    integration="ray.io/rayjob",
    stopped_status='{"jobDeploymentStatus": "Suspended", "jobStatus": null}',
    group="ray.io",
    version="v1",
    kind="RayJob",
    plural="rayjobs",
    pod_sets_cel=f"({_HEAD} + {_GROUPS} + {_SUBMITTER})",
    operator=_OPERATOR,
    # The submitter is a Job of the same name, and its log is the driver's output.
    pod_label="batch.kubernetes.io/job-name",
    child_pods=("ray.io/cluster", "rayClusterName"),
    rules=_RULES,
    own_controller="ray.io/kuberay-operator",
    fit=_fit,
)
