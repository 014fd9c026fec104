// Sends one turn with a wait of 900 ms through each of the official exporters, plain and gzipped.
// Its label is cut inside an emoji, as `slice` may do. The arguments are the HTTP and gRPC endpoints.
const { context, trace } = require("@opentelemetry/api");
const { BasicTracerProvider, BatchSpanProcessor } = require("@opentelemetry/sdk-trace-base");

async function send(format, compression) {
  const { OTLPTraceExporter } = require(`@opentelemetry/exporter-trace-otlp-${format}`);
  const url = format === "grpc" ? process.argv[3] : `${process.argv[2]}/v1/traces`;
  const exporter = new OTLPTraceExporter({ url, compression });
  const provider = new BasicTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter)] });
  const tracer = provider.getTracer("node");
  const start = Date.now();
  const attributes = { "voice.format": 1, "voice.turn.children": 1, name: "Zo\ud83d" };
  const turn = tracer.startSpan("voice.turn", { startTime: start, attributes });
  const stage = { "voice.stage": "tts", "voice.index": 0, "voice.stage.first_ms": 200 };
  const options = { startTime: start + 700, attributes: stage };
  tracer.startSpan("tts", options, trace.setSpan(context.active(), turn)).end(start + 1000);
  turn.addEvent("voice.mark.speech_end", {}, start).end(start + 1000);
  await provider.shutdown();
}

for (const format of ["http", "proto", "grpc"]) for (const compression of ["none", "gzip"]) send(format, compression);
