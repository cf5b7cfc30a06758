"""Generated kernels."""
