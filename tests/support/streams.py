"""Streams items through a turn, 10 ms apart, to see which is taken for the first output."""

import otelvoice

SOUND = b"\x10\x20" * 80


def first_output(app, clock, kind, items, **options):
    """Its position from 1, or None; and whether it is an estimate. Live and stored must agree."""

    def slowly():
        for item in items:
            clock.sleep(10)
            yield item

    app.clear()
    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=300)
        passed = list(turn.stream(kind, slowly(), **options))
    assert list(map(id, passed)) == list(map(id, items))
    record = app.record()
    assert record == turn.record()
    field = "llm_ttft_ms" if kind == "llm" else "tts_ttfa_ms"
    return record[field] and round(record[field] / 10), field in record["inferred"]


def in_chunks(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]
