"""Checks on what was built."""
