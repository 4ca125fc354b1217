"""Keeping a child process's numerical libraries from each starting a thread for every core."""

THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
