"""`otelvoice demo`: plays callers to the reference agent, and measures from the true speech end."""
