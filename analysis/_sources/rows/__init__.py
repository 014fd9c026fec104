"""A module for each kind of file that holds rows. What the rows mean is decided elsewhere."""
