"""Iterators over a run, for ``for`` and ``async for`` alike."""
