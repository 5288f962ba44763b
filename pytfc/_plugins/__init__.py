"""Ops, devices, file systems and graph optimizers that are added at run time."""
