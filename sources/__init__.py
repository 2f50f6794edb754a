"""Read users' files: arrays, tables and image directories, with the embedders for images."""
