"""Checks an environment, here or on a board, and proves it by building and running."""
