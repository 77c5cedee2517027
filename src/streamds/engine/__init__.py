"""Runs a graph of nodes as coroutine stages linked by bounded queues."""
