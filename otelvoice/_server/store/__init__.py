"""Keeps spans in a log on disk, and turns in an index that can be rebuilt from it."""
