"""Python to machine code, for the kernels of the host and of the `numba` backend.

`declarations` marks the functions that may be compiled. `cache` finds a kernel's machine code, and only on a
miss imports `compiler`, and with it numba. `host` and `tasks` are the two ways to call a kernel.
"""
