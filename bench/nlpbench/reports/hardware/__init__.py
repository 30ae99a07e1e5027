"""The hardware report: speed-ups across machines, devices and thread counts."""
