"""The calls that an app makes: turns, stages, streams and marks."""

from otelvoice._support.variables import drop_invalid_variables

drop_invalid_variables()  # OpenTelemetry reads some of them as it is imported
