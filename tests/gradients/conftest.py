from ops.conftest import pytest_runtest_call  # noqa: F401
