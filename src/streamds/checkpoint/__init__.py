"""Iterators' states: saving them, and checking that a pipeline may load one."""
