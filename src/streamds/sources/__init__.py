"""Datasets that make rows: one source a file."""
