"""Sends a project to a Machine, builds it there and runs it there."""
