"""Seeded fault injection for the store. In tests/, run `python -m fault_injection --help`."""
