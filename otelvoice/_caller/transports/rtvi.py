"""The one message of Pipecat's client protocol that a caller must send."""

import json

# Many bots greet only on this. Pipecat takes version 1 from clients of both its protocol versions.
CLIENT_READY = json.dumps(
    {
        "label": "rtvi-ai",
        "type": "client-ready",
        "id": "1",
        "data": {"version": "1.0.0", "about": {"library": "otelvoice"}},
    }
)
