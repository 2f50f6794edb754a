"""Simulated users, the only code that reads the true classes."""
