"""Recordings of calls. Importing any module here needs the `audio` extra."""
