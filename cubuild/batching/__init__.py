"""Joins sources into batches, and spares kernel-free ones nvcc, where that changes no result."""
