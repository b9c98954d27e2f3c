"""Places where commands run: here, in a container, on a board."""
