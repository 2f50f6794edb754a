"""Read-only questions about a state: pages, suggestions, search and projections."""
