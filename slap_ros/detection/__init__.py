"""Serving, hot swap and tracking."""
