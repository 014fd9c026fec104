"""Spans, turns and records, and the arithmetic that leads from a turn to its record."""
