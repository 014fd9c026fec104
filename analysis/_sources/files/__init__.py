"""A module for each format of spans or of audio."""
