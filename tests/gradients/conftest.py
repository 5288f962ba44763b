"""Gradient tests report their differences as the op tests do."""

from ops.conftest import pytest_runtest_call  # noqa: F401
