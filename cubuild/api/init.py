"""Starts a project."""

from pathlib import Path

from cubuild.project.init import Libraries, init_project
from cubuild.targets.libraries import catalogue, library_headers, library_of


def init(folder: Path) -> Path:
    """Write a project file for the sources in a folder, and return its path."""
    return init_project(folder, Libraries(catalogue().keys(), library_headers(), library_of))
