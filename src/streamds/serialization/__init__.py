"""Describing a graph as JSON. Building one from JSON needs the sources, so `persistence` does."""
