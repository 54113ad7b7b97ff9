"""What describes a job kind. docs/job-kinds.md shows how to add one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gpufleet import cel
from gpufleet.kinds.operator import Operator
from gpufleet.kube import labels

Json = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    """Fields that end in `_path` are dotted paths in a manifest. Those in `_cel` are CEL."""

    # Its word under `frameworks` in the stack config, and the name of its schema's file.
    name: str
    # Its entry under `integrations.frameworks` in Kueue's configuration.
    integration: str
    group: str
    version: str
    kind: str
    plural: str
    # Given the job as `object`, the list of its pod sets, each built with `pod_set`. The front
    # door, `check` and `submit` all learn from this alone where the job's pods are.
    pod_sets_cel: str
    # The field by which Kueue keeps the operator from running the job on the manager.
    managed_by_path: str = "spec.managedBy"
    # Autopilot rewrites the pod templates of built-in kinds, and leaves custom resources alone.
    rewritten_by_autopilot: bool = False
    # Only Job and JobSet, which every fleet has, go without one.
    operator: Operator | None = None
    # A JSON merge patch of `status` after which Kueue believes that none of the job's pods runs.
    # The agent applies it when the job's worker has died, to free the job's quota.
    stopped_status: str = ""
    # The label on the job's pods whose value is the job's name. `logs` and `why` select by it.
    pod_label: str = "jobset.sigs.k8s.io/jobset-name"
    # For further pods, which lack `pod_label`: their label, and the field of the job's `status`
    # that holds its value.
    child_pods: tuple[str, str] | None = None
    # Values that the front door refuses, each as (the field's path, the value, the message).
    refusals: tuple[tuple[str, str, str], ...] = ()
    # Further rules of the front door. They see `object`, and the variables of `jobs/door/pods.py`.
    rules: tuple[cel.DoorRule, ...] = ()
    # (name, CEL) pairs that are evaluated first, and that `pod_sets_cel` reads as `variables.NAME`.
    variables: tuple[tuple[str, str], ...] = ()
    # The operator's own value for managedBy. Kueue replaces it, as it does a missing value.
    own_controller: str = ""
    suspend_path: str = "spec.suspend"
    deadline_path: str = "spec.activeDeadlineSeconds"
    # Fields that delete the finished job, or a part of it. `[]` stands for each item of a list.
    ttl_paths: tuple[str, ...] = ()
    # The objects that the operator makes for the pods to mount, as a list such as `Secret/NAME`.
    # The front door lets a job name these, although the stack does not provide them.
    creates_cel: str = "[]"
    # Yields a message for each thing that the operator's webhook would refuse, for `check`.
    mistakes: Callable[[Json], Iterator[str]] | None = None
    # Changes a manifest in place as `submit` should, and yields a sentence for each change.
    fit: Callable[[Json], Iterator[str]] | None = None
    # Only for a kind whose manifest patches its pods instead of holding their templates. It takes
    # (manifest, a pod set's name, whether to add a patch if there is none), and returns the
    # partial pod templates that apply to that pod set, in order.
    patches: Callable[[Json, str, bool], Sequence[Json]] | None = None
    # For maps whose CRD allows any key although the operator does not: (path, the allowed keys).
    map_keys: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}"

    @property
    def chart(self) -> str | None:
        """Its operator's key under `mirrors.charts`, be that a chart or a folder of manifests."""
        return self.operator.name if self.operator else None


def refusal(condition: str, message: str, *, mendable: bool = False) -> cel.DoorRule:
    """One of a kind's `rules`. `mendable` says that its `fit` mends such a job."""
    return cel.DoorRule("ofKind", cel.when(condition, cel.say(message, mendable)))


def pod_set(at: str, count: str, template: str, *, name: str = "'main'", **details: str) -> str:
    """CEL for identical pods that run at once. Every argument is CEL, so text needs inner quotes.

    `at` is the field path of their pod spec, `template` their pod template, and `name` their name
    in Kueue's Workload. The details, all optional, are:
    - `written`: false if the manifest has no such template at `at`;
    - `resourcesAt`: the field path of the pods' resources, if that is not in a container;
    - `waitsForStage`: true if the pods start only after others have ended;
    - `selector`, `annotations`: `cel.entries` that stand in for those of the template.
    """
    return cel.record(name=name, at=at, count=count, template=template, **details)


def find_driver(at: str, container: Json) -> Iterator[str]:
    """Adds GKE's driver to the search path of an image that has only CUDA's libraries on it."""
    env = container.get("env", [])
    if all(variable["name"] != "LD_LIBRARY_PATH" for variable in env):
        folders = f"{labels.DRIVER_FOLDER}/lib64:/usr/local/cuda/lib64"
        container["env"] = [*env, {"name": "LD_LIBRARY_PATH", "value": folders}]
        yield f"Set LD_LIBRARY_PATH in {at}, so that it finds GKE's driver."
