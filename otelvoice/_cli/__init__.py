"""The `otelvoice` command."""
