"""A module for each platform that exports whole calls. `calls.py` has what they share."""
