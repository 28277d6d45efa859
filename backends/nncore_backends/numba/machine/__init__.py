"""Turns kernels written in Python into machine code, and runs them on a pool of threads."""
