"""A graph and its columns as HTML, for notebooks. It opens no file and calls no user's code."""

from streamds.display.drawing import render_graph

__all__ = ["render_graph"]
