"""The methods and strategies of the paper."""

from .method import Hmrf, Paper

__all__ = ["Hmrf", "Paper"]
