"""Starts a project."""

from pathlib import Path

from cubuild.project.init import init_project
from cubuild.targets.libraries import library_headers


def init(folder: Path) -> Path:
    """Write a project file for the sources in a folder, and return its path."""
    return init_project(folder, library_headers=library_headers())
