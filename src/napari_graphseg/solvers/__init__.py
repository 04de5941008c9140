"""Numerical solvers on weighted graphs. They are independent of images.

Shapes in docstrings use N for nodes, E for edges, S for seeds and K for labels.

A private function decorated with `jit_kernel` is compiled by numba. Kernels take plain arrays,
and their callers allocate the buffers. Most index with unsigned integers, because numba's check
for negative indices prevents vectorization. A kernel with `start` and `stop` parameters processes
one range of `parallel_map_ranges`.
"""
