"""Plumbing that every layer uses: process hooks, drop counts, JSON, errors and extras."""
