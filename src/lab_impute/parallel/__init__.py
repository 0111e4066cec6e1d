"""Executors, the JIT cache and BLAS thread limits."""
