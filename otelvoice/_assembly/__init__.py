"""From spans, in any order and any number of times, to the facts of each turn."""
