"""Takes spans in. `accept` has the rules, and each transport has a module."""
