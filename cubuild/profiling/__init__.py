"""GPU times of kernels: traced in any program with CUPTI, or launched from Python."""
