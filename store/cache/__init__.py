"""Derived data on disk. Deleting it changes no result."""
