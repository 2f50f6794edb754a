"""The terminal UI. docs/terminal.md describes its structure."""
