"""Operating system services: atomic files, permissions, locks and executors."""
