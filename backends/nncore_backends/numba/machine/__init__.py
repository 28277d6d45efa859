"""The language in which kernels are written, and the pool of threads that runs them."""
