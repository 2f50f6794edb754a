"""Readers of tabular files, and inference of the role of each column."""
