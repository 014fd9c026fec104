"""`otelvoice call`: phones an agent, and measures its answers as a caller hears them."""
