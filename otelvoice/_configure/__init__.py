"""`configure` and `shutdown`: ready-made export, joined to whatever the app already has."""

from otelvoice._support.variables import drop_invalid_variables

drop_invalid_variables()  # OpenTelemetry reads some of them as it is imported
