"""Worker processes that update shared parameters without locks (Niu et al. 2011, arXiv:1106.5730).

This module imports nothing, as a worker must pin itself before JAX sizes its thread pools.
"""
