"""Feeding a network from a queue of rows that are already on its device."""
