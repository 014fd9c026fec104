"""Sets of turns: their columns of numbers, how to select some, and their statistics."""
