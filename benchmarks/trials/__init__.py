"""Faults on real processes, on Linux. Run one with `python -m benchmarks.trials.NAME`.

All but `kills` need root. They make their own namespaces first, so their mounts, hosts and daemons are
invisible to the rest of the machine, and end with them.
"""
