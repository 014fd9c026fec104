"""An app with spans of its own, for `--map`."""

from opentelemetry import trace

from support.app import EPOCH_MS


def span(name, start_ms, end_ms, parent=None, events=(), **attributes):
    def ns(ms):
        return EPOCH_MS * 10**6 + round(ms * 10**6)

    context = parent and trace.set_span_in_context(parent)
    made = trace.get_tracer("own").start_span(
        name, context, attributes=attributes, start_time=ns(start_ms)
    )
    for event, ms in events:
        made.add_event(event, timestamp=ns(ms))
    made.end(ns(end_ms))
    return made


def mapped_records(app, cli, folder, toml):
    (folder / "map.toml").write_text(toml)
    return cli.records(app.save(folder / "spans.jsonl"), "--map", folder / "map.toml")
