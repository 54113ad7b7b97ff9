"""Lets Helm uninstall Kueue from a cluster that stays."""

from gpufleet.objects.base import RBAC_GROUP, Manifest, admission_policy

_AGGREGATED_ROLES = ["kueue-batch-admin-role", "kueue-batch-user-role"]


def uninstall_policy() -> list[Manifest]:
    """While Helm deletes these roles, Kubernetes applies their new rules and so re-creates them.

    The uninstall would then time out, and the next install would not own them.
    """
    roles = {
        "apiGroups": [RBAC_GROUP],
        "apiVersions": ["v1"],
        "resources": ["clusterroles"],
        "resourceNames": _AGGREGATED_ROLES,
        "operations": ["CREATE"],
        "scope": "Cluster",
    }
    rule = {"expression": "has(object.aggregationRule)", "message": "Kueue is being uninstalled."}
    spec = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [roles]},
        "validations": [rule],
    }
    return admission_policy("gpufleet-kueue-roles", spec)
