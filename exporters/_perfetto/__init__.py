"""Draws turns as Chrome trace events."""
