"""gpufleet's core: stack config in, a plan and Kubernetes objects out."""
