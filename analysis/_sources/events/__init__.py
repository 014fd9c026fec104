"""A module for each framework that logs its metrics one event at a time."""
