"""Reads traces, and turns their records into statistics, budget verdicts and reports."""
