"""`otelvoice load`: latency against the number of concurrent streams."""
