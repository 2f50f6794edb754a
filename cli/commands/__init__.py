"""The commands, grouped as in `birchlog --help`."""
