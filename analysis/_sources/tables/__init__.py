"""Tables with a row for each turn. `turns.read_turns` is the way in."""
