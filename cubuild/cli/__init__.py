"""Argument parsing and output; no logic."""
