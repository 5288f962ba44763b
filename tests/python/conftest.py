"""A fixture that runs the `pytfc` command in the test's own process."""

import pytest

from pytfc.cli import main
from support import libraries

# These need stock TensorFlow itself, which the Python under Wine does not have.
collect_ignore = ["test_compare.py", "test_old_models.py", "test_saved_objects.py"] * libraries.ON_WINDOWS


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Gives what a command printed, or its error message if it is expected to fail.

    `command.printed` has both of its streams.
    """
    monkeypatch.chdir(tmp_path)

    def call(*words, code=0):
        assert main([str(word) for word in words]) == code, capsys.readouterr()
        call.printed = capsys.readouterr()
        return (call.printed.err if code else "") or call.printed.out

    return call
