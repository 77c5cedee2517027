"""Pipelines to JSON and back."""
