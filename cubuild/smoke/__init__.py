"""Runs a project's tests on any machine, and judges them here."""
