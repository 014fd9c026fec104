"""Keeps any number of spans in little memory, and makes turns of them when all have come."""
