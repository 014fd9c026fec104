"""A module for each format that has one row for each turn."""
