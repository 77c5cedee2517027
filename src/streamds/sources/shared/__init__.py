"""What several sources are built from."""
