"""Front door rules that hold on every kind of worker, as CEL."""

from gpufleet import labels
from gpufleet.objects.cel import CONTAINER_PATH, each, each_container, request, when, words

_PODS = "variables.pods"
_QUEUED_ONLY = "variables.onlyCapacity == 'queued'"
_LARGEST = "(variables.byTopology ? variables.largestTopologyJob : variables.largestJob)"
_UNIT = "(variables.resource == 'cpu' ? 'vCPUs' : variables.queue)"
_LEVEL_KEYS = [f"kueue.x-k8s.io/podset-{kind}-topology" for kind in ("required", "preferred")]

_FOREIGN_RESOURCES = f"""
    (c.?resources.?requests.orValue({{}}).map(key, string(key))
        + c.?resources.?limits.orValue({{}}).map(key, string(key))
    ).filter(key, !(key in ['cpu', 'memory', variables.resource])
        && !{list(labels.UNCOUNTED_PREFIXES)}.exists(prefix, key.startsWith(prefix))
        && sign(quantity({request("c", "key")})) > 0)"""

_AFFINITY_TERMS = (
    "pod.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution"
    ".?nodeSelectorTerms.orValue([])"
)
_OTHER_ACCELERATOR = f"""
    pod.selector[?variables.nodeLabel].orValue(variables.gkeType) != variables.gkeType
    || (size({_AFFINITY_TERMS}) > 0 && {_AFFINITY_TERMS}.all(term,
        term.?matchExpressions.orValue([]).exists(e, e.key == variables.nodeLabel
            && e.operator == 'In' && !(variables.gkeType in e.values))))"""

_SLICES = f"{words('variables.slices')}.map(word, word.split(':'))"
_RUN_TIME = f"string(variables.labels[?'{labels.MAX_EXEC_TIME}'].orValue(''))"
_PRIORITY = f"string(variables.labels[?'{labels.PRIORITY_CLASS}'].orValue(''))"


def _shape(pod: str) -> str:
    resources = f"{pod}.containers.map(c, c.?resources.orValue({{}}))"
    affinity = f"{pod}.spec.?affinity.orValue({{}})"
    return f"[dyn({resources}), dyn({pod}.selector), dyn({pod}.tolerations), dyn({affinity})]"


JOB_RULES = {
    "tooLarge": when(
        f"variables.total > int({_LARGEST}) && !(variables.byTopology && {_LARGEST} == '0')",
        f"""'it asks for ' + string(variables.total) + ' ' + {_UNIT} + ', and one job can get '
            + {_LARGEST} + ' (its largest pool, or the limit of the team): ask for less'""",
    ),
    "podTooLarge": each(
        _PODS,
        "pod",
        "pod.milli > int(variables.largestNode) * 1000",
        f"""pod.at + ' asks for more than the ' + variables.largestNode + ' ' + {_UNIT}
            + ' of the largest node: use more and smaller pods'""",
    ),
    "foreignResource": each_container(
        _PODS,
        f"size({_FOREIGN_RESOURCES}) > 0",
        f"""{CONTAINER_PATH} + ' asks for ' + {_FOREIGN_RESOURCES}[0] + ', which the queue '
            + variables.queue + ' does not have: remove it, or use another queue'""",
    ),
    "requestWithoutLimit": each_container(
        "variables.accelerated",
        """c.?resources.?requests[?variables.resource].hasValue()
            && !c.?resources.?limits[?variables.resource].hasValue()""",
        f"""'accelerators need a limit: set ' + {CONTAINER_PATH} + '.resources.limits: {{'
            + variables.resource + ': ' + {request("c", "variables.resource")} + '}}'""",
    ),
    "otherAccelerator": each(
        "variables.accelerated",
        "pod",
        _OTHER_ACCELERATOR,
        """pod.at + ' selects another accelerator than the ' + variables.gkeType + ' of the queue '
            + variables.queue + ': change its nodeSelector or affinity, or use another queue'""",
    ),
    "idleAccelerator": each(
        "variables.plain",
        "pod",
        "pod.selector.exists(key, key.matches('^cloud.google.com/gke-(tpu-)?accelerator$'))",
        "pod.at + ' selects an accelerator but asks for none: remove that from its nodeSelector'",
    ),
    "aroundQuota": each(
        _PODS,
        "pod",
        """has(pod.spec.nodeName) || has(pod.spec.resourceClaims) || has(pod.spec.priorityClassName)
            || 'cloud.google.com/compute-class' in pod.selector""",
        """pod.at + ' could get around the queue: remove nodeName, resourceClaims, '
            + 'priorityClassName and any compute-class selector'""",
    ),
    "otherRegion": each(
        _PODS,
        "pod",
        f"""'{labels.REGION}' in pod.selector
            && !(pod.selector['{labels.REGION}'] in {words("variables.regions")})""",
        """pod.at + ' selects a region without a worker for this queue: use one of '
            + variables.regions""",
    ),
    "noTopology": when(
        "variables.byTopology && variables.largestTopologyJob == '0'",
        """'no worker behind the queue ' + variables.queue + ' places pods by topology: '
            + 'remove the kueue.x-k8s.io/podset-*-topology annotations'""",
    ),
    "unknownLevel": each(
        _PODS,
        "pod",
        f"""{_LEVEL_KEYS}.exists(key, key in pod.annotations && !(pod.annotations[key] in
            (pod.milli > 0 ? {list(labels.TOPOLOGY_LEVELS)} : ['{labels.HOSTNAME}'])))""",
        f"""pod.at + ' has a topology annotation for a level that its nodes lack: use '
            + (pod.milli > 0 ? '{", ".join(labels.TOPOLOGY_LEVELS)}' : '{labels.HOSTNAME}')""",
    ),
    "spotOnly": each(
        _PODS,
        "pod",
        f"""variables.onlyCapacity == 'spot' && pod.milli > 0 && !pod.tolerations.exists(t,
            t.?key.orValue('') in ['', '{labels.SPOT}']
            && t.?effect.orValue('') in ['', 'NoSchedule']
            && (t.?operator.orValue('') == 'Exists' || t.?value.orValue('') == 'true'))""",
        f"""'this queue has only Spot nodes: set ' + pod.at
            + '.tolerations: [{{key: {labels.SPOT}, operator: Exists}}]'""",
    ),
    "severalShapes": when(
        f"""{_QUEUED_ONLY} && variables.accelerated.exists(pod,
            {_shape("pod")} != {_shape("variables.accelerated[0]")})""",
        """'DWS provisions one shape of pod per job: give all pods with accelerators the same '
            + 'resources, nodeSelector, tolerations and affinity'""",
    ),
    "ephemeralVolume": each(
        "variables.accelerated",
        "pod",
        f"{_QUEUED_ONLY} && pod.spec.?volumes.orValue([]).exists(volume, has(volume.ephemeral))",
        "pod.at + ' has an ephemeral volume, which DWS refuses: use an emptyDir'",
    ),
    "tpuSlice": each(
        "variables.accelerated",
        "pod",
        f"""variables.slices != '' && !{_SLICES}.exists(s,
            pod.selector[?'{labels.TPU_TOPOLOGY}'].orValue('') == s[0]
            && pod.milli == int(s[1]) * 1000 && int(pod.count) % int(s[2]) == 0)""",
        f"""pod.at + ' must fill whole TPU slices: set {labels.TPU_TOPOLOGY} in its nodeSelector '
            + 'to ' + {_SLICES}.map(s, s[0] + ' (' + s[2] + ' pods of ' + s[1] + ' chips)')
                .join(' or ')""",
    ),
    "runTime": when(
        f"""variables.maxRunSeconds != '0' && !({_RUN_TIME}.matches('^[1-9][0-9]{{0,9}}$')
            && int({_RUN_TIME}) <= int(variables.maxRunSeconds))""",
        f"""'jobs in this queue must state a run time of at most ' + variables.maxRunSeconds
            + ' seconds: set metadata.labels: {{{labels.MAX_EXEC_TIME}: "'
            + variables.maxRunSeconds + '"}}'""",
    ),
    "priority": when(
        f"{_PRIORITY} != '' && !({_PRIORITY} in {words('variables.priorities')})",
        f"""'this team may not use the priority ' + {_PRIORITY} + ': remove the label '
            + '{labels.PRIORITY_CLASS}'
            + (variables.priorities == '' ? '' : ', or use one of ' + variables.priorities)""",
    ),
}
