"""From the files and values of a command line to batches of arrays for a model."""
