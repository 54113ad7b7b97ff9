"""The reasons that Kueue gives in a Workload's conditions. It may give others too."""

from typing import Final


class Reason:
    # Of the condition Evicted or DeactivationTarget.
    ADMISSION_CHECK: Final = "AdmissionCheck"
    CLUSTER_QUEUE_STOPPED: Final = "ClusterQueueStopped"
    DEACTIVATED: Final = "Deactivated"
    EVICTED_ON_MANAGER: Final = "EvictedOnManagerCluster"
    LOCAL_QUEUE_STOPPED: Final = "LocalQueueStopped"
    NODE_FAILURES: Final = "NodeFailures"
    PODS_READY_TIMEOUT: Final = "PodsReadyTimeout"
    PREEMPTED: Final = "Preempted"
    RUN_TIME_EXCEEDED: Final = "MaximumExecutionTimeExceeded"
    # Of the condition Finished.
    FAILED: Final = "Failed"
    OUT_OF_SYNC: Final = "OutOfSync"
    OWNER_NOT_FOUND: Final = "OwnerNotFound"
    SUCCEEDED: Final = "Succeeded"
    # Of the condition PodsReady.
    WAIT_FOR_RECOVERY: Final = "WaitForRecovery"
