"""The harness that tests, benchmarks and fuzzers share."""
