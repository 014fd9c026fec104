"""The `otelvoice` command. Each subcommand is a module in `commands`."""
