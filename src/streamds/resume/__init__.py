"""Saved positions of iterators, and whether a pipeline may take one up."""
