"""MATLAB GPU Coder output: reading it as it is, and supplying what it lacks."""
