"""The two things in a cluster that its API server calls: GKE's admission, and kubelet logs."""

import base64
import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

from gpufleet import labels
from gpufleet.kube import Json, KubeError, api_path
from gpufleet.sandbox import autopilot
from gpufleet.sandbox.control_plane import ControlPlane
from gpufleet.sandbox.kubelet import Kubelet
from gpufleet.sandbox.nodes import KUBELET_PORT
from gpufleet.sandbox.processes import LOOPBACK
from gpufleet.sandbox.provisioning import resize_request_name
from gpufleet.sandbox.site import Site


class GkeServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, plane: ControlPlane, site: Site, kubelet: Kubelet, is_autopilot: bool):
        super().__init__((LOOPBACK, 0), _Handler)
        self.plane, self.kubelet, self.is_autopilot = plane, kubelet, is_autopilot
        self._encoded_ca = site.encoded_ca
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*site.authority.issue(plane.folder / "gke", "gke"))
        self.socket = context.wrap_socket(
            self.socket, server_side=True, do_handshake_on_connect=False
        )
        plane.tunnel.routes[str(KUBELET_PORT)] = self.server_port
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def register(self) -> None:
        kinds = [("", "pods")]
        if self.is_autopilot:  # custom resources, such as JobSet, are not inspected
            kinds += [("batch", "jobs"), ("apps", "deployments"), ("apps", "daemonsets")]
        webhook = {
            "name": "warden.sandbox.gpufleet.dev",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "rules": [
                {
                    "apiGroups": [g],
                    "apiVersions": ["v1"],
                    "resources": [r],
                    "operations": ["CREATE"],
                }
                for g, r in kinds
            ],
        }
        # Refusals come from a validating webhook, after admission policies, as on GKE.
        for kind in ("mutating", "validating") if self.is_autopilot else ("mutating",):
            url = f"https://{LOOPBACK}:{self.server_port}/{kind}"
            client = {"url": url, "caBundle": self._encoded_ca}
            self.plane.kube.create(
                api_path("admissionregistration.k8s.io/v1", f"{kind}webhookconfigurations"),
                {"metadata": {"name": "warden"}, "webhooks": [{**webhook, "clientConfig": client}]},
            )

    def review(self, request: Json, mutating: bool) -> Json:
        obj = request["object"]
        is_pod = obj["kind"] == "Pod"
        spec = obj["spec"] if is_pod else obj["spec"]["template"]["spec"]
        if not mutating:
            reasons = "; ".join(autopilot.refusals(spec))
            message = f"GKE Warden rejected the request: {reasons}"
            return (
                {"allowed": False, "status": {"message": message}} if reasons else {"allowed": True}
            )
        if self.is_autopilot:
            autopilot.rewrite(spec)
        if is_pod and (
            consumed := obj["metadata"].get("annotations", {}).get(labels.CONSUMES_REQUEST)
        ):
            name = resize_request_name(request["namespace"], consumed)
            spec.setdefault("nodeSelector", {})[labels.PROVISIONING_REQUEST] = name
            spec.setdefault("tolerations", []).append(
                {"key": labels.QUEUED_TAINT, "operator": "Exists"}
            )
        patch = json.dumps([{"op": "replace", "path": "/spec", "value": obj["spec"]}])
        encoded = base64.b64encode(patch.encode()).decode()
        return {"allowed": True, "patchType": "JSONPatch", "patch": encoded}


class _Handler(BaseHTTPRequestHandler):
    server: GkeServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        response = self.server.review(request, self.path.startswith("/mutating"))
        body = json.dumps({**review, "response": {"uid": request["uid"], **response}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        try:
            _, _, namespace, name, container = url.path.split("/")
            pod = self.server.plane.kube.get(api_path("v1", "pods", namespace, name))
        except (ValueError, KubeError):
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Connection", "close")
        self.end_headers()
        follow = parse_qs(url.query).get("follow") == ["true"]
        with contextlib.suppress(OSError):  # the reader has left
            for line in self.server.kubelet.log_lines(pod, container, follow):
                self.wfile.write(line.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass
