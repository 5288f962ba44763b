"""Run, inspect and build TensorFlow models on an independent implementation of TensorFlow's C API."""
