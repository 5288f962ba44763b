"""A conformance kit for any library that implements TensorFlow's C ABI.

A case is a function in `cases/` that calls the library through an `Api`. A `Runner` runs each case in a
process of its own, which never loads pytfc's extension. `python -m pytfc.conformance LIBRARY` runs them all.
"""
