"""Helm releases, and the CRDs that Helm installs once and never upgrades."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pulumi
import pulumi_kubernetes as k8s

from gpufleet.objects.base import Manifest, manifest
from gpufleet.plan.model import Chart

from .handle import ClusterHandle
from .objects import KubernetesObject

# Autopilot may first have to make a node for the controller.
_TIMEOUT_SECONDS = 1200
_NO_CLUSTER = json.dumps({"apiVersion": "v1", "kind": "Config"})


def release(
    name: str,
    chart: Chart,
    values: Mapping[str, Any],
    cluster: ClusterHandle,
    parent: pulumi.Resource,
    after: Sequence[pulumi.Resource],
    *,
    release_name: str,
    namespace: str,
) -> k8s.helm.v3.Release:
    """Name and namespace are constants: only a change to them replaces a release."""
    return k8s.helm.v3.Release(
        name,
        name=release_name,
        namespace=namespace,
        chart=chart.location,
        version=chart.version,
        values=values,
        skip_crds=True,
        max_history=5,
        timeout=_TIMEOUT_SECONDS,
        opts=pulumi.ResourceOptions.merge(
            cluster.options(parent, after),
            # Uninstalling Kueue deletes its CRDs, and with them every queue and Workload. In a
            # cluster of ours, nothing but the cluster's own end may do that.
            pulumi.ResourceOptions(retain_on_delete=cluster.deleted_with is not None),
        ),
    )


def namespace(
    name: str, cluster: ClusterHandle, parent: pulumi.Resource, *, namespace: str
) -> pulumi.Resource:
    obj = manifest("v1", "Namespace", namespace)
    return KubernetesObject(f"{name}/{namespace}", obj, cluster.options(parent, cluster.ready))


def chart_crd(
    name: str, chart: Chart, crd_name: str, parent: pulumi.Resource | None = None
) -> Manifest:
    """A CRD from a chart's `crds/` folder, as an object that Pulumi can keep up to date."""
    renderer = k8s.Provider(
        f"{name}/charts", kubeconfig=_NO_CLUSTER, opts=pulumi.ResourceOptions(parent=parent)
    )
    request = {"release_name": "crds", "kube_version": "1.34.0"}
    if chart.location.startswith("oci://"):
        request |= {"chart": chart.location, "version": chart.version}
    else:
        request["path"] = chart.location
    rendered = pulumi.runtime.invoke_output(
        "kubernetes:helm:template",
        {"jsonOpts": json.dumps(request)},
        pulumi.InvokeOptions(provider=renderer, parent=parent),
    )

    def spec_of(reply: Mapping[str, Any] | None) -> Any:
        objects = (reply or {}).get("result") or []
        specs = [obj["spec"] for obj in objects if obj["metadata"]["name"] == crd_name]
        if objects and not specs:
            raise pulumi.RunError(f"The chart at {chart.location} has no CRD {crd_name}.")
        return _without_descriptions(specs[0]) if specs else None

    # Not confidential. As a secret it is one short line in a preview and one compact string in
    # state, instead of thousands of lines per cluster.
    spec = pulumi.Output.secret(rendered.apply(spec_of))
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", crd_name, spec=spec)


def _without_descriptions(node: Any) -> Any:
    """They are five sixths of a CRD. A schema's own `description` is text; a field's is not."""
    if isinstance(node, Mapping):
        return {
            key: _without_descriptions(value)
            for key, value in node.items()
            if key != "description" or not isinstance(value, str)
        }
    return [_without_descriptions(item) for item in node] if isinstance(node, list) else node
