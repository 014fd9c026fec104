"""The calls that an app makes: turns, stages, streams and marks."""
