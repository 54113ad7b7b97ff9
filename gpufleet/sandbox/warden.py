"""GKE's admission webhooks."""

import base64
import json

from gpufleet import labels
from gpufleet.kube import Json, Kube, api_path
from gpufleet.objects.base import ADMISSION_API
from gpufleet.sandbox import autopilot
from gpufleet.sandbox.provisioning import resize_request_name


def register(kube: Kube, url: str, encoded_ca: str, is_autopilot: bool) -> None:
    kinds = [("", "pods")]
    if is_autopilot:  # custom resources, such as JobSet, are not inspected
        kinds += [("batch", "jobs"), ("apps", "deployments"), ("apps", "daemonsets")]
    on_create = {"apiVersions": ["v1"], "operations": ["CREATE"]}
    webhook = {
        "name": "warden.sandbox.gpufleet.dev",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "rules": [{**on_create, "apiGroups": [g], "resources": [r]} for g, r in kinds],
    }
    # Refusals come from a validating webhook, after admission policies, as on GKE.
    for kind in ("mutating", "validating") if is_autopilot else ("mutating",):
        client = {"url": f"{url}/{kind}", "caBundle": encoded_ca}
        kube.create(
            api_path(ADMISSION_API, f"{kind}webhookconfigurations"),
            {"metadata": {"name": "warden"}, "webhooks": [{**webhook, "clientConfig": client}]},
        )


def validate(request: Json) -> Json:
    if reasons := "; ".join(autopilot.refusals(_pod_spec(request["object"]))):
        message = f"GKE Warden rejected the request: {reasons}"
        return {"allowed": False, "status": {"message": message}}
    return {"allowed": True}


def mutate(request: Json, is_autopilot: bool) -> Json:
    obj = request["object"]
    spec = _pod_spec(obj)
    if is_autopilot:
        autopilot.rewrite(spec)
    consumed = obj["metadata"].get("annotations", {}).get(labels.CONSUMES_REQUEST)
    if obj["kind"] == "Pod" and consumed:
        name = resize_request_name(request["namespace"], consumed)
        spec.setdefault("nodeSelector", {})[labels.PROVISIONING_REQUEST] = name
        queued = {"key": labels.QUEUED_TAINT, "operator": "Exists"}
        spec.setdefault("tolerations", []).append(queued)
    patch = json.dumps([{"op": "replace", "path": "/spec", "value": obj["spec"]}])
    encoded = base64.b64encode(patch.encode()).decode()
    return {"allowed": True, "patchType": "JSONPatch", "patch": encoded}


def _pod_spec(obj: Json) -> Json:
    spec: Json = obj["spec"] if obj["kind"] == "Pod" else obj["spec"]["template"]["spec"]
    return spec
