"""Deployable binaries: what a package holds, what it says of itself, and its formats."""
