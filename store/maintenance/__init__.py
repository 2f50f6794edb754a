"""Whole-project operations: backup, restore, fork and salvage."""
