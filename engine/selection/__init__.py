"""Selectors choose the rows to show next. They never change a label."""
