"""Replay of a recorded history with another method or strategy."""
