"""Runs a controller's pod as a local process, from the pod's own config and ServiceAccount."""

import base64
import http.client
import re
import sys
from pathlib import Path

from gpufleet import yamlio
from gpufleet.kube.client import Json, api_path
from gpufleet.kube.labels import AGENT, KUEUE_NAMESPACE
from gpufleet.sandbox.clusters.control_plane import ControlPlane
from gpufleet.sandbox.clusters.ray import Dashboards
from gpufleet.sandbox.clusters.shared_services import SharedServices
from gpufleet.sandbox.home import write_atomically
from gpufleet.sandbox.processes import LOOPBACK, Process, free_port

_IMAGE = re.compile(r".*/([a-z-]+):v?([\w.-]+)")
_TOKEN_SECONDS = 30 * 24 * 3600
_HEALTH_PORT, _WEBHOOK_PORT, _METRICS_PORT, _VISIBILITY_PORT = 8081, 9443, 8443, 8082


class ControllerPod:
    """A controller-runtime manager with a `--config` file and a webhook."""

    def __init__(
        self, program: Path, pod: Json, address: str, plane: ControlPlane, services: SharedServices
    ):
        self._program, self._pod, self._plane, self._services = program, pod, plane, services
        self._address = address
        self._container: Json = pod["spec"]["containers"][0]
        self._namespace: str = pod["metadata"]["namespace"]
        self._folder = plane.folder / "pods" / pod["metadata"]["name"]
        self._certificates = self._folder / "certs"
        self._ports: dict[int, int] = {}
        self._process: Process | None = None

    @property
    def dead(self) -> bool:
        return bool(self._process and self._process.death)

    def start(self) -> None:
        self._certificates.mkdir(parents=True, exist_ok=True)
        environment = self._environment()
        name, home = self._program.name, self._services.home
        self._process = Process(
            f"{name} on {self._plane.name}",
            [self._program, *self._arguments()],
            home.logs / f"{self._plane.name}-pod-{name}.log",
            self._report,
            cwd=self._folder,
            env=environment,
        )

    def stop(self, grace_seconds: float = 0) -> None:
        if self._process:
            self._process.stop(grace_seconds)

    def is_ready(self) -> bool:
        probe = http.client.HTTPConnection(LOOPBACK, self._port(_HEALTH_PORT), timeout=0.5)
        try:
            probe.request("GET", "/readyz")
            return probe.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
        finally:
            probe.close()

    def _report(self, death: str) -> None:
        if self._plane.running:  # during an outage, giving up is what a controller should do
            self._services.home.report_fault(death)

    def _port(self, container_port: int) -> int:
        """The loopback port that stands for one of the container's ports."""
        if container_port not in self._ports:
            port = self._ports[container_port] = free_port()
            self._plane.tunnel.routes[f"{self._address}:{container_port}"] = port
        return self._ports[container_port]

    def _token(self) -> str:
        account = self._pod["spec"]["serviceAccountName"]
        path = api_path("v1", "serviceaccounts", self._namespace, f"{account}/token")
        reply = self._plane.kube.create(path, {"spec": {"expirationSeconds": _TOKEN_SECONDS}})
        return str(reply["status"]["token"])

    def _environment(self) -> dict[str, str]:
        return {"NAMESPACE": self._namespace, "TMPDIR": ".", **self._credentials()}

    def _credentials(self) -> dict[str, str]:
        """Writes the pod's credentials, and returns the variables that point at them."""
        (self._folder / "kubeconfig").write_text(self._plane.kubeconfig_for(self._token()))
        return {"KUBECONFIG": "kubeconfig"}

    def _volume(self, kind: str, field: str) -> str:
        volumes = self._pod["spec"]["volumes"]
        return str(next(volume[kind][field] for volume in volumes if kind in volume))

    def _arguments(self) -> list[str]:
        path = api_path("v1", "configmaps", self._namespace, self._volume("configMap", "name"))
        (text,) = self._plane.kube.get(path)["data"].values()
        config = yamlio.load_mapping(text, path)
        self._adapt_config(config)
        (self._folder / "config.yaml").write_text(yamlio.dump(config))
        own = self._container.get("args", [])
        kept = [argument for argument in own if not argument.startswith("--config")]
        return [*kept, "--config=config.yaml", "--kubeconfig=kubeconfig"]

    def _adapt_config(self, config: Json) -> None:
        """Moves every listener to a port of its own on loopback."""
        config["health"] = {"healthProbeBindAddress": f"{LOOPBACK}:{self._port(_HEALTH_PORT)}"}
        config.setdefault("metrics", {})["bindAddress"] = f"{LOOPBACK}:{self._port(_METRICS_PORT)}"
        config["webhook"] = {
            "host": LOOPBACK,
            "port": self._port(_WEBHOOK_PORT),
            "certDir": "certs",
        }
        config.setdefault("leaderElection", {})["resourceNamespace"] = self._namespace

    def _issue_certificate(self, service: str, webhook_configurations: dict[str, str]) -> None:
        """Replaces a controller's own certificate rotator, which writes to a fixed path."""
        host = f"{service}.{self._namespace}.svc"
        self._services.authority.issue(self._certificates / "tls", service, [host])
        for plural, name in webhook_configurations.items():
            path = api_path("admissionregistration.k8s.io/v1", plural, None, name)
            webhooks = self._plane.kube.get(path)["webhooks"]
            for webhook in webhooks:
                webhook["clientConfig"]["caBundle"] = self._services.encoded_ca
            self._plane.kube.patch(path, {"webhooks": webhooks})


class KueuePod(ControllerPod):
    def _adapt_config(self, config: Json) -> None:
        super()._adapt_config(config)
        port = self._port(_VISIBILITY_PORT)
        config["visibilityServer"] = {"bindAddress": LOOPBACK, "bindPort": port}

    def is_ready(self) -> bool:
        # Kueue writes its certificate into a Secret, and waits for the kubelet to mount that.
        path = api_path("v1", "secrets", self._namespace, self._volume("secret", "secretName"))
        for name, encoded in self._plane.kube.get(path).get("data", {}).items():
            file, content = self._certificates / name, base64.b64decode(encoded)
            if not file.exists() or file.read_bytes() != content:
                write_atomically(file, content)
        return super().is_ready()


class JobSetPod(ControllerPod):
    def _adapt_config(self, config: Json) -> None:
        super()._adapt_config(config)
        service = config["internalCertManagement"]["webhookServiceName"]
        config["internalCertManagement"] = {"enable": False}
        self._issue_certificate(
            service,
            {
                f"{kind}webhookconfigurations": f"jobset-{kind}-webhook-configuration"
                for kind in ("mutating", "validating")
            },
        )


class TrainerPod(ControllerPod):
    """Trainer exits until its CRDs, which come in the same release, are served.

    An exit before it was first ready is therefore no fault of the sandbox. As on a real cluster,
    the kubelet keeps restarting it, and Helm fails if it is not ready in time.
    """

    _has_been_ready = False

    def is_ready(self) -> bool:
        ready = super().is_ready()
        self._has_been_ready |= ready
        return ready

    def _report(self, death: str) -> None:
        if self._has_been_ready:
            super()._report(death)

    def _adapt_config(self, config: Json) -> None:
        super()._adapt_config(config)
        del config["webhook"]["certDir"]  # it has no such setting
        config.pop("featureGates", None)  # its status server would listen on every interface
        service = config["certManagement"]["webhookServiceName"]
        config["certManagement"] = {"enable": False}
        self._certificates = self._folder / "k8s-webhook-server" / "serving-certs"
        self._certificates.mkdir(parents=True, exist_ok=True)
        self._issue_certificate(
            service,
            {
                "mutatingwebhookconfigurations": "defaulter.trainer.kubeflow.org",
                "validatingwebhookconfigurations": "validator.trainer.kubeflow.org",
            },
        )


class PlainPod(ControllerPod):
    """A program that runs with its pod's own arguments, and is ready once it has started.

    It must listen on no fixed port, because all clusters share this machine's loopback.
    """

    def _arguments(self) -> list[str]:
        return list(self._container.get("args", []))

    def is_ready(self) -> bool:
        return True


MpiPod = PlainPod  # its name in an earlier release


class RayPod(ControllerPod):
    _dashboards: Dashboards | None = None

    def _environment(self) -> dict[str, str]:
        self._dashboards = self._dashboards or Dashboards(self._plane.kube)
        proxy = f"http://{LOOPBACK}:{self._dashboards.server_port}"
        return {**super()._environment(), "HTTP_PROXY": proxy, "NO_PROXY": "", "no_proxy": ""}

    def _arguments(self) -> list[str]:
        return [
            *self._container["args"],
            f"--metrics-addr={LOOPBACK}:{self._port(_METRICS_PORT)}",
            f"--health-probe-bind-address={LOOPBACK}:{self._port(_HEALTH_PORT)}",
            f"--leader-election-namespace={self._namespace}",
        ]

    def stop(self, grace_seconds: float = 0) -> None:
        super().stop(grace_seconds)
        if self._dashboards:
            self._dashboards.shutdown()
            self._dashboards.server_close()
            self._dashboards = None


class SchedulerPod(ControllerPod):
    def _arguments(self) -> list[str]:
        _, *flags = self._container["command"]
        return [*flags, *super()._arguments(), "--secure-port=0"]

    def _adapt_config(self, config: Json) -> None:
        config["clientConnection"] = {"kubeconfig": "kubeconfig"}

    def is_ready(self) -> bool:
        return True


class ReminderPod(ControllerPod):
    """The Python script that earlier releases ran on the manager in place of the agent."""

    def _credentials(self) -> dict[str, str]:
        (self._folder / "token").write_text(self._token())
        (self._folder / "ca.crt").write_bytes(self._services.authority.pem)
        return {
            "ACCOUNT_FOLDER": ".",
            "KUBERNETES_SERVICE_HOST": LOOPBACK,
            "KUBERNETES_SERVICE_PORT": str(self._plane.port),
        }

    def _arguments(self) -> list[str]:
        return list(self._container["command"][1:])

    def is_ready(self) -> bool:
        return True


class AgentPod(ReminderPod):
    """The agent, which runs from the code in its ConfigMap."""

    def _environment(self) -> dict[str, str]:
        address = f"{LOOPBACK}:{self._port(_HEALTH_PORT)}"
        (self._folder / "address").write_text(address)
        own = {"POD_NAME": self._pod["metadata"]["name"], "LISTEN_ON": address}
        return {**super()._environment(), **own}

    def _arguments(self) -> list[str]:
        (volume,) = (
            entry["configMap"] for entry in self._pod["spec"]["volumes"] if "configMap" in entry
        )
        path = api_path("v1", "configmaps", self._namespace, volume["name"])
        data = self._plane.kube.get(path)["data"]
        for item in volume["items"]:
            (self._folder / item["path"]).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / item["path"]).write_text(data[item["key"]], encoding="utf-8")
        # As in its image, there is nothing but the standard library.
        return ["-S", "-E", *super()._arguments()]

    def is_ready(self) -> bool:
        return ControllerPod.is_ready(self)


# By the name of the pod's ServiceAccount.
_PYTHON_PODS = {"gpufleet-reminder": ReminderPod, AGENT: AgentPod}
# By the last part of the image's name. Any other program that the sandbox builds is a PlainPod.
_POD_CLASSES: dict[str, type[ControllerPod]] = {
    "kueue": KueuePod,
    "jobset": JobSetPod,
    "trainer-controller-manager": TrainerPod,
    "operator": RayPod,  # of the image kuberay/operator
    "kube-scheduler": SchedulerPod,
}


def controller_for(
    pod: Json, address: str, plane: ControlPlane, services: SharedServices
) -> ControllerPod | None:
    """Returns None for a pod whose program the sandbox does not have."""
    python_pod = _PYTHON_PODS.get(pod["spec"].get("serviceAccountName"))
    if python_pod and pod["metadata"]["namespace"] == KUEUE_NAMESPACE:
        return python_pod(Path(sys.executable), pod, address, plane, services)
    image = _IMAGE.fullmatch(pod["spec"]["containers"][0]["image"])
    if image and (program := services.program(image[1], image[2])):
        return _POD_CLASSES.get(image[1], PlainPod)(program, pod, address, plane, services)
    return None
