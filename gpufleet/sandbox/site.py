"""What all clusters of one sandbox share: its folder, its authority and one etcd."""

import base64
import secrets
import threading
from pathlib import Path

from gpufleet.catalog import Machine, builtin_catalog
from gpufleet.plan import Plan, plan_from_config
from gpufleet.sandbox.home import Home
from gpufleet.sandbox.pki import Authority
from gpufleet.sandbox.processes import LOOPBACK, Process, free_port
from gpufleet.stackfile import read_stack


class Site:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.platform = Path(home.read("tools")["platform"])
        self.authority = Authority()
        self.encoded_ca = base64.b64encode(self.authority.pem).decode()
        self.admin_token = secrets.token_urlsafe()
        home.ca_certificate.write_bytes(self.authority.pem)
        self._etcd_url = ""
        self._lock = threading.Lock()

    def plan(self) -> Plan:
        return plan_from_config(read_stack(self.home.project, self.home.stack))

    def machines(self) -> dict[str, Machine]:
        """The catalog's, and those that the stack describes."""
        plan = self.plan()
        pools = [pool for worker in plan.workers.values() for pool in worker.pools.values()]
        pools += [c.system_pool for c in plan.clusters.values() if c.system_pool]
        return {**builtin_catalog().machines, **{pool.machine.name: pool.machine for pool in pools}}

    def release_folder(self, name: str, version: str) -> Path | None:
        """Where the program of an image was built, if the sandbox runs that image."""
        folder = self.home.read("tools")["releases"].get(f"{name}:{version}")
        return Path(folder) if folder else None

    def etcd_url(self) -> str:
        """Started on first use, since a preview needs none."""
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
