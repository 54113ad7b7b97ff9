"""What all clusters of one sandbox share: its folder, a certificate authority, tokens and etcd."""

import base64
import secrets
import threading
from dataclasses import replace
from pathlib import Path

from gpufleet.catalog import Machine, builtin_catalog
from gpufleet.plan import Plan, plan_from_config
from gpufleet.sandbox.clusters.pki import Authority
from gpufleet.sandbox.clusters.pod_logs import LogArchive
from gpufleet.sandbox.google.apis.iam import OWNER
from gpufleet.sandbox.home import Home
from gpufleet.sandbox.processes import LOOPBACK, Process, free_port
from gpufleet.stackfile import read_stack


class SharedServices:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.platform = Path(home.read("tools")["platform"])
        self.authority = Authority()
        self.encoded_ca = base64.b64encode(self.authority.pem).decode()
        self.admin_token = secrets.token_urlsafe()
        home.ca_certificate.write_bytes(self.authority.pem)
        self._etcd_url = ""
        self._lock = threading.Lock()
        self._plan = self.reload()
        # The API servers read their users once, so later members get no token.
        tokens = {member: secrets.token_urlsafe() for member in self._plan.members}
        self.member_lines = [_user_line(member, token) for member, token in tokens.items()]
        home.write("members", {member.partition(":")[2]: token for member, token in tokens.items()})
        home.write("admin", {"token": self.admin_token})
        # The owner of each token, as IAM spells the name.
        self.callers = {self.admin_token: OWNER} | {
            token: member for member, token in tokens.items()
        }
        self.log_archive = LogArchive(home.logs / "containers")

    def reload(self) -> Plan:
        self._plan = plan_from_config(read_stack(self.home.project, self.home.stack))
        return self._plan

    def plan(self) -> Plan:
        return self._plan

    def machines(self) -> dict[str, Machine]:
        """The catalog's machine types, and those that the stack describes."""
        plan = self.plan()
        pools = [pool for worker in plan.workers.values() for pool in worker.pools.values()]
        pools += filter(None, (cluster.system_pool for cluster in plan.clusters.values()))
        # A pool that shares its GPUs counts each of them several times.
        whole = {
            pool.machine.name: replace(pool.machine, count=pool.machine.count // pool.shares)
            for pool in pools
        }
        return {**builtin_catalog().machines, **whole}

    def program(self, name: str, tag: str) -> Path | None:
        """The program of an image, if the sandbox runs that image. `tag` has no leading v."""
        path = self.home.read("tools")["programs"].get(f"{name}:{tag}")
        return Path(path) if path else None

    def etcd_url(self) -> str:
        """Starts etcd on first use, since a preview does not need it."""
        with self._lock:
            if not self._etcd_url:
                url, peer = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
                command: list[str | Path] = [
                    self.platform / "etcd",
                    "--data-dir=etcd",
                    f"--listen-client-urls={url}",
                    f"--advertise-client-urls={url}",
                    f"--listen-peer-urls={peer}",
                    f"--initial-advertise-peer-urls={peer}",
                    f"--initial-cluster=default={peer}",
                    "--unsafe-no-fsync",
                    "--logger=zap",
                ]
                log = self.home.logs / "etcd.log"
                Process("etcd", command, log, self.home.report_fault, cwd=self.home.root)
                self._etcd_url = url
            return self._etcd_url


def _user_line(member: str, token: str) -> str:
    kind, _, email = member.partition(":")
    return f"{token},{email},{email}" + (f",{email}" if kind == "group" else "")
