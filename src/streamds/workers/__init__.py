"""Calling users' functions: on threads, as tasks, or in other processes."""
