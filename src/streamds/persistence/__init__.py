"""Saving, loading, showing and comparing pipelines."""
