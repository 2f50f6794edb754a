"""The default method: Gaussian process classification with active learning. See `method.py`."""
