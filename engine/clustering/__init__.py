"""Clustering algorithms on arrays: the CF-tree, k-means and silhouettes."""
