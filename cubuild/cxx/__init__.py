"""Reads C, C++ and CUDA source text without a compiler."""
