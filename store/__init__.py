"""The log on disk, its caches, and `Project`, which joins them to the engine."""
