"""The ops, each beside the kernels that compute it."""
