"""Descriptions of past events, and differences between two positions."""
