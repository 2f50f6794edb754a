"""Embedders, which turn images into feature vectors."""
