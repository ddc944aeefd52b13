"""The compiled kernels. Each module has one job, and runs without the GIL."""
