"""Reaches a fleet's clusters with the user's own rights."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from gpufleet.errors import GpufleetError
from gpufleet.kube import Kube, KubeError
from gpufleet.kubeconfig import context_name, credentials_command, google_kubeconfig
from gpufleet.plan import Cluster, Plan
from gpufleet.stackfile import ENCRYPTED
from gpufleet.user_kubeconfig import UserKubeconfig

_Result = TypeVar("_Result")
_TIMEOUT_SECONDS = 5


class Clusters:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        listed = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
        paths = [path for path in listed.split(os.pathsep) if Path(path).is_file()]
        self._files = [UserKubeconfig(path) for path in paths]
        self._clients: dict[str, Kube] = {}
        self._lock = threading.Lock()

    def kube(self, name: str) -> Kube:
        if name not in self._clients:
            kubeconfig = self._kubeconfig(self.plan.clusters[name])
            with self._lock:  # the client library's loader is not thread-safe
                self._clients[name] = Kube(kubeconfig, timeout=_TIMEOUT_SECONDS)
        return self._clients[name]

    def ask(
        self, names: Iterable[str], question: Callable[[str, Kube], _Result]
    ) -> dict[str, _Result | KubeError]:
        """Asks all at once, so that a cluster that does not answer holds up no other."""

        def attempt(name: str) -> _Result | KubeError:
            try:
                return question(name, self.kube(name))
            except KubeError as error:
                return error

        names = list(names)
        with ThreadPoolExecutor(len(names) or 1) as threads:
            return dict(zip(names, threads.map(attempt, names), strict=True))

    def _kubeconfig(self, cluster: Cluster) -> str:
        name = context_name(self.plan, cluster)
        try:
            for file in self._files:
                if file.has(name):
                    return file.context(name).kubeconfig
            if cluster.existing is None or cluster.existing.kubeconfig is None:
                return self._from_google(cluster)
            if (source := cluster.existing.kubeconfig.get_secret_value()) != ENCRYPTED:
                return UserKubeconfig(source).context(cluster.existing.context).kubeconfig
            reason = "The stack's own is encrypted."
        except GpufleetError as error:
            reason = str(error)
        remedy = f"Run: {credentials_command(self.plan, cluster)}" if cluster.on_gke else "Add one."
        raise KubeError(None, f"your kubeconfig has no context {name}. {reason} {remedy}")

    def _from_google(self, cluster: Cluster) -> str:
        from gpufleet.google.api import GoogleApi

        project = self.plan.project_of(cluster)
        path = (
            f"v1/projects/{quote(project)}/locations/{cluster.location}/clusters/{cluster.gke_name}"
        )
        found = GoogleApi(None).get("container", path)
        dns = found.get("controlPlaneEndpointsConfig", {}).get("dnsEndpointConfig", {})
        if dns.get("allowExternalTraffic"):
            return google_kubeconfig(cluster.gke_name, dns["endpoint"])
        encoded_ca = found.get("masterAuth", {}).get("clusterCaCertificate")
        return google_kubeconfig(cluster.gke_name, found.get("endpoint", ""), encoded_ca)
