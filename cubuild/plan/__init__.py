"""Turns a project into commands."""
