"""What the commands work out, as plain data. `--json` prints it, and `_views` words it."""
