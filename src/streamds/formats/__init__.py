"""Bytes to values and back. Nothing here knows about the engine."""
