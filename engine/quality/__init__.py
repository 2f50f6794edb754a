"""Label errors, duplicates, outliers and per-class quality.

These are reads. No label depends on them, so they use NumPy's LAPACK, exp and log, and a score may
differ in its last digits between CPUs.
"""
