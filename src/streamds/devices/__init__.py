"""Putting rows on a device ahead of their use."""
