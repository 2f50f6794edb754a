"""Simulated users, scenarios, reports and the regression gate."""
