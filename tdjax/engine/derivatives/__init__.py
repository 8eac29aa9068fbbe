"""How `rollout` is differentiated: by the kernel in a few numbers, and else by the scan."""
