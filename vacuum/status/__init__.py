"""Showing people what the vacuum is doing."""
