"""Experiments' `user_data` templates: fetching them, and filling them in."""
