"""The ops that take datasets and give a dataset: one Node a file."""
