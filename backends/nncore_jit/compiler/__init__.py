"""Compiles kernels. Only this package imports numba, whose private names it relies on."""
