"""Seeded random programs, each run on many shapes and compared with stock. See __main__.py to repeat one."""
