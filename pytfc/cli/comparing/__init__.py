"""The parts of `pytfc compare`."""
