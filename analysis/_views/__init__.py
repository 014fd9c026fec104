"""A module for each form of output. None works out a figure, or reads another's text."""
