"""The long-lived process that is Google Cloud for one sandbox, and owns its clusters."""

import json
import os
import shlex
import signal
import socket
import sys
import threading
from pathlib import Path

from gpufleet.errors import GpufleetError
from gpufleet.kubeconfig import AUTH_PLUGIN
from gpufleet.sandbox import gcp_plugin, others
from gpufleet.sandbox.google import Google
from gpufleet.sandbox.home import Home
from gpufleet.sandbox.processes import LOOPBACK, OWNER_VARIABLE, stop_owned
from gpufleet.sandbox.site import Site


def run(home: Home) -> None:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    site = Site(home)
    _write_auth_plugin(home, site.admin_token)
    google = Google(site)
    server, port = gcp_plugin.serve(google)
    # Bound and never listening: as the engine's proxy, it refuses everything beyond loopback.
    with socket.socket() as dead_end:
        dead_end.bind((LOOPBACK, 0))
        home.write(
            "daemon", {"pid": os.getpid(), "port": port, "dead_end": dead_end.getsockname()[1]}
        )
        while not stop.wait(0.1) and home.root.exists():
            if (request := home.read("config-changed")) != home.read("config-taken"):
                try:
                    others.provide_existing_clusters(google, site, site.reload())
                except GpufleetError as error:
                    home.report_fault(str(error))
                home.write("config-taken", request)
    server.stop(0)
    stop_owned(os.environ[OWNER_VARIABLE])
    google.shut_down()


def _write_auth_plugin(home: Home, token: str) -> None:
    credential = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "kind": "ExecCredential",
        "status": {"token": token},
    }
    script = home.bin / AUTH_PLUGIN
    script.write_text(f"#!/bin/sh\necho {shlex.quote(json.dumps(credential))}\n")
    script.chmod(0o700)


if __name__ == "__main__":
    run(Home(Path(sys.argv[1])))
