"""Build CUDA code that must run somewhere else."""

__version__ = "0.1.0"
