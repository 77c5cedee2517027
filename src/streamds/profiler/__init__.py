"""Watches runs, and says what limits them."""
