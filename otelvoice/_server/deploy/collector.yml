# The OpenTelemetry Collector, between the agents and the server. The Collector takes OTLP's usual
# ports, so start the server on another:
#
#     otelvoice serve --data data --port 4380
#
# Before release 0.144 of the Collector, write `otlphttp` for `otlp_http`, in both places.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

processors:
  batch:
    timeout: 500ms
    send_batch_size: 1024
    send_batch_max_size: 4096  # well under the server's 32 MiB

exporters:
  otlp_http/otelvoice:
    endpoint: http://127.0.0.1:4380
    compression: gzip
    # If the server has a token:
    # headers:
    #   Authorization: Bearer ${env:OTELVOICE_TOKEN}
    retry_on_failure:
      enabled: true
      max_elapsed_time: 10m

  # For a fleet, add this one to the pipeline. It is in the contrib build.
  # clickhouse:
  #   endpoint: tcp://127.0.0.1:9000
  #   database: otel

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [batch]
      exporters: [otlp_http/otelvoice]
