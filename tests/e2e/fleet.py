"""A running fleet, as its users see it."""

import base64
import contextlib
import dataclasses
import json
import subprocess
import time

from gpufleet.jobs.workload import Workload
from gpufleet.kinds import KINDS
from gpufleet.kube.client import Kube, KubeError, api_path, is_true
from gpufleet.kube.labels import AGENT, KUEUE_NAMESPACE
from gpufleet.objects.base import ADMISSION_API, KUEUE_API
from gpufleet.sandbox.conditions import Conditions
from tests.e2e.engine import Run, Stack
from tests.jobs import job

_APIS = {
    "provisioningrequests": "autoscaling.x-k8s.io/v1",
    **dict.fromkeys(["deployments", "daemonsets"], "apps/v1"),
    **{kind.plural: kind.api_version for kind in KINDS.values()},
    **dict.fromkeys(["pods", "nodes", "secrets", "namespaces", "configmaps", "events"], "v1"),
    **dict.fromkeys(["serviceaccounts", "podtemplates", "persistentvolumeclaims"], "v1"),
}


def eventually(check, seconds=90):
    """Calls `check` until it returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
        except KubeError as error:
            result, last = None, error
        else:
            last = result
        if result:
            return result
        assert time.monotonic() < deadline, f"not within {seconds} s; the last result was {last!r}"
        time.sleep(0.25)


def throughout(check, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert check()
        time.sleep(0.25)


def path_of(plural, namespace=None, name=""):
    return api_path(_APIS.get(plural, KUEUE_API), plural, namespace, name)


class Fleet(Stack):
    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self._clients = {}
        self._submitted = []

    @property
    def workers(self):
        outages = self.home.conditions().outages
        return [name for name in self.config["gpufleet:workers"] if name not in outages]

    def kube(self, cluster="manager"):
        key = cluster, self.home.kubeconfig.read_text()
        if key not in self._clients:
            self._clients[key] = Kube(key[1], cluster)
        return self._clients[key]

    def items(self, cluster, plural, namespace=None):
        return self.kube(cluster).items(path_of(plural, namespace))

    def names(self, cluster, plural, namespace=None):
        return {item["metadata"]["name"] for item in self.items(cluster, plural, namespace)}

    def uids(self, cluster, plural, namespace=None):
        return {item["metadata"]["uid"] for item in self.items(cluster, plural, namespace)}

    def multikueue_kubeconfig(self, worker):
        secret = self.kube().get(path_of("secrets", KUEUE_NAMESPACE, f"{worker}-kubeconfig"))
        return base64.b64decode(secret["data"]["kubeconfig"]).decode()

    def kubectl(self, cluster, *arguments, stdin=None):
        done = subprocess.run(
            [self.home.bin / "kubectl", "--context", cluster, *map(str, arguments)],
            env=self.sandbox.engine_environment() | {"KUBECONFIG": str(self.home.kubeconfig)},
            input=stdin if stdin is None or isinstance(stdin, str) else json.dumps(stdin),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return Run(done.returncode, done.stdout)

    @contextlib.contextmanager
    def edited_by_hand(self, cluster, path, section, **fields):
        """Afterwards nothing remains of the edit, not even its claim on the fields."""
        kube = self.kube(cluster)
        before = kube.get(path)[section]
        kube.patch(path, {section: fields})
        try:
            yield
        finally:
            owners = kube.patch(path, {section: {key: before[key] for key in fields}})["metadata"]
            others = [
                entry for entry in owners["managedFields"] if "python" not in entry["manager"]
            ]
            kube.patch(path, {"metadata": {"managedFields": others}})

    @contextlib.contextmanager
    def door_open(self):
        """Lets in any Job, like one that was submitted before the config or the rules changed."""
        path = api_path(ADMISSION_API, "validatingadmissionpolicybindings", None, "gpufleet-job")
        with self.edited_by_hand("manager", path, "spec", validationActions=["Audit"]):
            eventually(lambda: self.refusal(job(queue="none")) is None)
            yield
        eventually(lambda: self.refusal(job(queue="none")))

    def agent_pods(self):
        return sorted(n for n in self.names("manager", "pods", KUEUE_NAMESPACE) if AGENT in n)

    @contextlib.contextmanager
    def without_the_agent(self):
        path = path_of("deployments", KUEUE_NAMESPACE, AGENT)
        with self.edited_by_hand("manager", path, "spec", replicas=0):
            eventually(lambda: not self.agent_pods())
            yield
        eventually(lambda: self.kube().get(path)["status"].get("readyReplicas"))

    def agent_log(self):
        return (self.home.logs / "manager-pod-python.log").read_text()

    def why(self, submitted):
        return json.loads(
            self.command("why", "-n", submitted.team, submitted.reference, "--json").output
        )

    def kubeconfig_of(self, member):
        """The path of a kubeconfig with only that member's rights."""
        kubeconfig = json.loads(self.home.kubeconfig.read_text())
        for user in kubeconfig["users"]:
            user["user"]["token"] = self.home.read("members")[member]
        path = self.folder / "member.kubeconfig"
        path.write_text(json.dumps(kubeconfig))
        return path

    def status(self):
        return json.loads(self.command("status", "--json").output)

    def set(self, **conditions):
        self.home.set_conditions(dataclasses.replace(self.home.conditions(), **conditions))

    def submit(self, manifest):
        return self.track(self.kube().create(_collection(manifest), manifest))

    def submit_in_order(self, manifests):
        """Kueue queues the jobs of one second in a random order, so each gets its own second."""
        submitted = []
        for manifest in manifests:
            submitted.append(self.submit(manifest))
            submitted[-1].workload()
            time.sleep(1)
        return submitted

    def track(self, created):
        """Makes `reset` delete a job that was created in another way than by `submit`."""
        self._submitted.append(Submitted(self, created))
        return self._submitted[-1]

    def refusal(self, manifest, cluster="manager"):
        """What the API server says against a job, or None."""
        try:
            self.kube(cluster).create(_collection(manifest), manifest, dryRun="All")
        except KubeError as error:
            return str(error)
        return None

    def reset(self):
        """Leaves no job behind, and no node that one had bought."""
        self.home.set_conditions(Conditions(idle_seconds=1))
        while self._submitted:
            eventually(lambda: self._submitted[-1].delete() or True)
            self._submitted.pop()
        for cluster in ["manager", *self.workers]:
            eventually(lambda cluster=cluster: not self.items(cluster, "workloads"), 120)
        for worker in self.workers:  # the garbage collector deletes these after their Workloads
            eventually(lambda worker=worker: not self._requests_of_jobs(worker))

    def _requests_of_jobs(self, worker):
        listed = self.kube(worker).find(path_of("provisioningrequests")) or {"items": []}
        return [
            request for request in listed["items"] if request["metadata"].get("ownerReferences")
        ]


def _collection(manifest):
    plural = f"{manifest['kind'].lower()}s"
    return api_path(manifest["apiVersion"], plural, manifest["metadata"]["namespace"])


class Submitted:
    def __init__(self, fleet, manifest):
        self._fleet, self._uid = fleet, manifest["metadata"]["uid"]
        self.name, self.team = manifest["metadata"]["name"], manifest["metadata"]["namespace"]
        self.reference = f"{manifest['kind'].lower()}/{self.name}"
        self.path = f"{_collection(manifest)}/{self.name}"

    def current(self):
        return self._fleet.kube().get(self.path)

    def delete(self):
        self._fleet.kube().delete(self.path)

    def workload(self, cluster="manager"):
        def on_manager():
            for workload in self._fleet.items("manager", "workloads", self.team):
                if workload["metadata"]["ownerReferences"][0]["uid"] == self._uid:
                    return workload
            return None

        workload = eventually(on_manager)
        if cluster == "manager":
            return workload
        path = path_of("workloads", self.team, workload["metadata"]["name"])
        return self._fleet.kube(cluster).find(path)

    @property
    def worker(self):
        return self.workload().get("status", {}).get("clusterName")

    @property
    def notes(self):
        return Workload(self.workload()).notes

    @property
    def offers(self):
        return Workload(self.workload()).nominated_workers

    def events(self, reason):
        return [
            event["message"]
            for event in self._fleet.items("manager", "events", self.team)
            if (event["involvedObject"].get("uid"), event["reason"]) == (self._uid, reason)
        ]

    @property
    def has_quota(self):
        return is_true(self.workload(), "QuotaReserved")

    @property
    def completed(self):
        current = self.current()
        if current["kind"] == "RayJob":
            return current.get("status", {}).get("jobStatus") == "SUCCEEDED"
        return any(is_true(current, kind) for kind in ("Complete", "Completed", "Succeeded"))

    def pods(self, cluster):
        """The job's running pods, by name."""
        return {
            pod["metadata"]["name"]: pod
            for pod in self._fleet.items(cluster, "pods", self.team)
            if pod["metadata"]["name"].startswith(f"{self.name}-")
            and pod["status"]["phase"] == "Running"
            and "deletionTimestamp" not in pod["metadata"]
        }

    def end_pods(self):
        """Lets the running pods succeed now."""
        worker = self.worker
        for name in self.pods(worker):
            path = path_of("pods", self.team, f"{name}/status")
            try:
                self._fleet.kube(worker).patch(path, {"status": {"phase": "Succeeded"}})
            except KubeError as error:
                if error.status != 404:  # an operator removes the rest once the launcher is done
                    raise

    def purchases(self):
        """The nodes that its ProvisioningRequests have bought."""
        prefix = f"{self.team}/{self.workload()['metadata']['name']}-"
        journal = self._fleet.home.journal("purchases")
        return [entry for entry in journal if entry["cause"].startswith(prefix)]

    def run(self, pods=1, seconds=120):
        """Waits until that many pods run, and returns their worker."""
        return eventually(
            lambda: (
                (worker := self.worker) in self._fleet.workers
                and len(self.pods(worker)) >= pods
                and worker
            ),
            seconds,
        )

    def finish(self, seconds=120):
        """Waits until the manager reports success, and returns the worker that ran it."""
        eventually(lambda: self.completed, seconds)
        return self.worker
