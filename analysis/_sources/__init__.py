"""One module for each file format. `formats.read` picks among them by content."""
