"""How the manager reaches a worker: an account there, and a MultiKueueCluster here."""

from collections.abc import Sequence
from typing import Any

from gpufleet import labels
from gpufleet.frameworks import Framework
from gpufleet.objects.base import (
    KUEUE_API,
    KUEUE_GROUP,
    UNTIL_ACTIVE,
    WAIT_FOR,
    Manifest,
    binding,
    cluster_role,
    manifest,
    rule,
)
from gpufleet.plan import Worker

ACCOUNT = "gpufleet-multikueue"
_DISPATCH = ("create", "delete", "get", "list", "watch")


def worker_access(frameworks: Sequence[Framework]) -> list[Manifest]:
    rules = [
        rule(KUEUE_GROUP, ["workloads"], (*_DISPATCH, "update", "patch")),
        rule(KUEUE_GROUP, ["workloads/status"], ("get", "update", "patch")),
    ]
    for framework in frameworks:
        rules.append(rule(framework.group, [framework.plural], _DISPATCH))
        rules.append(rule(framework.group, [f"{framework.plural}/status"], ["get"]))
    role = cluster_role(ACCOUNT, rules)
    subject = {"kind": "ServiceAccount", "name": ACCOUNT, "namespace": labels.KUEUE_NAMESPACE}
    return [
        manifest("v1", "ServiceAccount", ACCOUNT, namespace=labels.KUEUE_NAMESPACE),
        role,
        # Cluster-wide, because MultiKueue watches across namespaces.
        binding(role, [subject]),
    ]


def token_secret(worker: Worker) -> Manifest:
    """A new name is a new token, and deleting the old Secret revokes the old one."""
    return manifest(
        "v1",
        "Secret",
        f"{ACCOUNT}-token-{worker.credentials_version}",
        namespace=labels.KUEUE_NAMESPACE,
        annotations={
            "kubernetes.io/service-account.name": ACCOUNT,
            # Without this the provider waits only five seconds for the token.
            WAIT_FOR: "jsonpath={.data.token}",
        },
        type="kubernetes.io/service-account-token",
    )


def kubeconfig_secret(worker: Worker, encoded_kubeconfig: Any) -> Manifest:
    data = {"kubeconfig": encoded_kubeconfig}
    return manifest(
        "v1", "Secret", _secret_name(worker), namespace=labels.KUEUE_NAMESPACE, data=data
    )


def multikueue_cluster(worker: Worker) -> Manifest:
    source = {"kubeConfig": {"locationType": "Secret", "location": _secret_name(worker)}}
    return manifest(
        KUEUE_API,
        "MultiKueueCluster",
        worker.name,
        annotations=UNTIL_ACTIVE,
        spec={"clusterSource": source},
    )


def _secret_name(worker: Worker) -> str:
    return f"{worker.name}-kubeconfig"
