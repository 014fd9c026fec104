# The OpenTelemetry Collector (the contrib build), between the agents and `otelvoice serve`.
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
  otlphttp/otelvoice:
    endpoint: http://127.0.0.1:4380
    compression: gzip
    # headers:
    #   Authorization: Bearer ${env:OTELVOICE_TOKEN}
    retry_on_failure:
      enabled: true
      max_elapsed_time: 10m

  # For a fleet, add this one to the pipeline.
  # clickhouse:
  #   endpoint: tcp://127.0.0.1:9000
  #   database: otel

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [batch]
      exporters: [otlphttp/otelvoice]
