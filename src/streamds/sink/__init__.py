"""Feeding a network from a device queue, and feeding MindSpore's Model."""
