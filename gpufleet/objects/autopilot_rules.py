"""Front door rules for jobs that may land on an Autopilot worker, as CEL.

A worker buys nodes before it sees the job. If Autopilot then refuses the job, the nodes are
wasted; if it rewrites the containers, Kueue dispatches the job again and buys more, without end.
"""

from collections.abc import Callable

from gpufleet import labels
from gpufleet.objects.cel import CONTAINER_PATH, amount, each, each_container, millis, request
from gpufleet.quantity import GIB

_SUGGESTED = {"cpu": "1", "memory": "4Gi", "ephemeral-storage": "1Gi"}


def _on_autopilot(rules: dict[str, str]) -> dict[str, str]:
    return {name: f"variables.mayReachAutopilot ? {rule} : []" for name, rule in rules.items()}


def _pod_total(resource: str, convert: Callable[[str], str] = amount) -> str:
    value = request("c", f"'{resource}'", f"'{_SUGGESTED[resource]}'")
    return f"pod.spec.containers.map(c, {convert(value)}).sum()"


def _request_is_limit(resource: str) -> str:
    return f"""(c.?resources.?requests[?{resource}].hasValue()
        && c.?resources.?limits[?{resource}].hasValue()
        && sign(quantity(string(c.resources.requests[{resource}]))) > 0
        && quantity(string(c.resources.requests[{resource}]))
            == quantity(string(c.resources.limits[{resource}])))"""


def _suggestion(resource: str, default: str) -> str:
    given = request("c", f"'{resource}'", f"'{default}'")
    return f"""'{resource}: "' + ({given} == '0' ? '{default}' : {given}) + '"'"""


_ACCELERATORS = request("c", "variables.resource")
_HAS_ACCELERATORS = f"(variables.resource != 'cpu' && {_ACCELERATORS} != '0')"
_SUGGESTED_AMOUNTS = f"""'{{' + {" + ', ' + ".join(_suggestion(*i) for i in _SUGGESTED.items())}
    + ({_HAS_ACCELERATORS} ? ', ' + variables.resource + ': ' + {_ACCELERATORS} : '') + '}}'"""
_CPU_MILLIS = _pod_total("cpu", millis)
_GIB_PER_CPU = f"{_pod_total('memory')} / {GIB}.0 / (double({_CPU_MILLIS}) / 1000.0)"
_REFUSED_KEYS = f"""pod.selector.filter(key, key in ['{labels.NODE_POOL}', '{labels.HOSTNAME}']
    || !(key.matches('^(cloud.google.com|(topology.)?kubernetes.io)/')
        || pod.tolerations.exists(t, t.?key.orValue('') == key)))"""
_ELSEWHERE = f"', or select a Standard worker by {labels.REGION}'"

AUTOPILOT_REFUSALS = _on_autopilot(
    {
        "hostAccess": each(
            "variables.pods",
            "pod",
            """pod.spec.?hostNetwork.orValue(false) || pod.spec.?hostPID.orValue(false)
                || pod.spec.?hostIPC.orValue(false)
                || pod.spec.?volumes.orValue([]).exists(volume, has(volume.hostPath))
                || pod.containers.exists(c, c.?securityContext.?privileged.orValue(false))""",
            f"""pod.at + ' has host access, which Autopilot refuses: remove privileged, hostPath, '
                + 'hostNetwork, hostPID and hostIPC' + {_ELSEWHERE}""",
        ),
        "selectorKey": each(
            "variables.pods",
            "pod",
            f"size({_REFUSED_KEYS}) > 0",
            f"""pod.at + ' selects on ' + {_REFUSED_KEYS}[0]
                + ', which Autopilot refuses: remove it' + {_ELSEWHERE}""",
        ),
        "idleToleration": each(
            "variables.plain",
            "pod",
            "pod.tolerations.exists(t, t.?key.orValue('') == 'nvidia.com/gpu')",
            """pod.at + ' tolerates nvidia.com/gpu but asks for none, which Autopilot refuses: '
                + 'remove the toleration'""",
        ),
        "tooMuchStorage": each(
            "variables.plain",
            "pod",
            f"{_pod_total('ephemeral-storage')} > {10 * GIB}.0",
            f"""pod.at + ' asks for more ephemeral-storage than the 10Gi that Autopilot gives a '
                + 'pod without accelerators: ask for less' + {_ELSEWHERE}""",
        ),
    }
)

AUTOPILOT_REWRITES = _on_autopilot(
    {
        "acceleratorSelector": each(
            "variables.accelerated",
            "pod",
            "!(variables.nodeLabel in pod.selector)",
            """'Autopilot needs the accelerator named: set ' + pod.at + '.nodeSelector: {'
                + variables.nodeLabel + ': ' + variables.gkeType + '}'""",
        ),
        "explicitResources": each_container(
            "variables.pods",
            f"""!{list(_SUGGESTED)}.all(name, {_request_is_limit("name")})
                || ({_HAS_ACCELERATORS} && !{_request_is_limit("variables.resource")})""",
            f"""'Autopilot would rewrite the resources: set ' + {CONTAINER_PATH}
                + '.resources: {{requests: ' + {_SUGGESTED_AMOUNTS}
                + ', limits: ' + {_SUGGESTED_AMOUNTS} + '}}'""",
        ),
        "dropsNetRaw": each_container(
            "variables.pods",
            "!('NET_RAW' in c.?securityContext.?capabilities.?drop.orValue([]))",
            f"""'Autopilot would rewrite the capabilities: set ' + {CONTAINER_PATH}
                + '.securityContext: {{capabilities: {{drop: [NET_RAW]}}}}'""",
        ),
        "cpuToMemory": each(
            "variables.plain",
            "pod",
            f"""{_CPU_MILLIS} > 0 && ({_CPU_MILLIS} % 250 != 0 || {_pod_total("memory")} < {GIB / 2}
                || {_GIB_PER_CPU} < 1.0 || {_GIB_PER_CPU} > 6.5)""",
            """'Autopilot would resize ' + pod.at + ': ask for cpu in steps of 250m, with at '
                + 'least 512Mi of memory and 1 to 6.5 GiB per vCPU'""",
        ),
    }
)
