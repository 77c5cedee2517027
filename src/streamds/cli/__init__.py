"""The ``streamds`` command."""
