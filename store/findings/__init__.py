"""Run the quality checks on a project's items, and cache their results."""
