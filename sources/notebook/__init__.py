"""What the Python API adds to a project: sources as arguments, data frames, and display."""
