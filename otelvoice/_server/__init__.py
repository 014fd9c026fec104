"""`otelvoice serve`: an OTLP receiver, its store, and a live dashboard."""
