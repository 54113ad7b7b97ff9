"""Small builders for the front door's CEL. A rule evaluates to a list of messages."""


def flat(expression: str) -> str:
    return " ".join(expression.split())


def when(condition: str, message: str) -> str:
    return f"(({condition}) ? [{message}] : [])"


def each(items: str, name: str, condition: str, message: str) -> str:
    return f"{items}.filter({name}, {condition}).map({name}, string({message}))"


def each_container(pods: str, condition: str, message: str) -> str:
    """Over `c` in every `pod`. CEL gains flatten() only after the oldest supported Kubernetes."""
    inner = each("pod.containers", "c", condition, message)
    return f"{pods}.map(pod, {inner}.join('\\n')).join('\\n').split('\\n').filter(m, m != '')"


def words(text: str) -> str:
    return f"{text}.split(',').filter(word, word != '')"


def request(container: str, resource: str, default: str = "'0'") -> str:
    """A limit stands in for a missing request."""
    limit = f"{container}.?resources.?limits[?{resource}].orValue({default})"
    return f"string({container}.?resources.?requests[?{resource}].orValue({limit}))"


def amount(text: str) -> str:
    return f"quantity({text}).asApproximateFloat()"


def millis(text: str) -> str:
    return f"int({amount(text)} * 1000.0 + 0.5)"


# The field path of container `c` of `pod`.
CONTAINER_PATH = (
    "pod.at + (pod.spec.containers.exists(main, main.name == c.name) "
    "? '.containers[' : '.initContainers[') + c.name + ']'"
)
