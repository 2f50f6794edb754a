"""The items of a project: their points, metadata and images."""
