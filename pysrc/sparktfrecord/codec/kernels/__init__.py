"""Numba kernels. They import nothing from outside this folder, which keys their cache."""
