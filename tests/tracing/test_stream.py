import asyncio
import contextvars

import pytest
from opentelemetry import trace

import otelvoice


@pytest.fixture
def turn(app):
    turn = otelvoice.start_turn()
    turn.endpoint(silence_ms=400)
    return turn


def timing(span):
    names = ("first_ms", "last_ms", "items", "consumer_wait_ms")
    return [span.attributes.get(f"voice.stage.{name}") for name in names]


def test_items_pass_untouched(turn):
    items = [None, "", b"", object(), [1]]
    assert list(map(id, turn.stream("llm", items))) == list(map(id, items))


def test_first_last_count_and_the_wait_for_the_consumer(app, clock, turn):
    for _ in turn.stream("llm", clock.items(200, 10, 10)):
        clock.sleep(50)
    assert timing(app.span("llm")) == [200, 320, 3, 150]


def test_an_eager_clients_request_is_timed_and_is_a_child(app, clock, turn):
    def request():
        trace.get_tracer("http").start_span("POST").end()
        clock.sleep(250)
        return clock.items(50)

    list(turn.stream("llm", request))
    assert turn.record()["llm_ttft_ms"] == 300
    assert app.span("POST").parent == app.span("llm").context


def test_a_tts_that_pulls_tokens_is_not_charged_for_waiting_on_them(app, clock, turn):
    def speak(tokens):
        for count, _ in enumerate(tokens, 1):
            if count % 3 == 0:
                yield from clock.items(120)

    tokens = turn.stream("llm", lambda: clock.items(300, 20, 20, 20, 20, 20))
    list(turn.stream("tts", speak(tokens)))
    turn.end()
    record = app.record()
    assert (record["llm_ttft_ms"], record["tts_ttfa_ms"], record["inferred"]) == (300, 120, [])
    assert record["path"] == {"endpoint": 400, "llm": 300, "text_buffer": 40, "tts": 120}


def test_a_tts_fed_from_another_task_has_only_an_estimate(app, clock, turn):
    async def tokens():
        for token in clock.items(300, 20):
            yield token

    async def speak(text):
        async def send():
            return [token async for token in text]

        await asyncio.create_task(send())
        clock.sleep(100)
        yield b"audio"

    async def main():
        return [a async for a in turn.stream("tts", speak(turn.stream("llm", tokens())))]

    assert asyncio.run(main()) == [b"audio"]
    assert (turn.record()["tts_ttfa_ms"], turn.record()["inferred"]) == (120, ["tts_ttfa_ms"])


def test_an_empty_stream_has_no_first_output(app, turn):
    assert list(turn.stream("llm", [])) == list(turn.stream("tts", [])) == []
    turn.end()
    assert (app.record()["llm_ttft_ms"], app.record()["status"]) == (None, "no_reply")


def test_a_failure_mid_stream(app, clock, turn):
    def tokens():
        yield from clock.items(100)
        raise OSError("reset")

    with turn.stage("llm") as stage, pytest.raises(OSError, match="reset"):
        list(stage.stream(tokens()))
    assert app.span("llm").attributes["error.type"] == "OSError"
    assert (turn.record()["llm_ttft_ms"], turn.record()["llm_done_ms"]) == (100, None)


def test_a_request_that_fails_at_once(app, turn):
    with pytest.raises(ZeroDivisionError):
        turn.stream("llm", lambda: 1 / 0)
    assert app.span("llm").attributes["voice.outcome"] == "error"


@pytest.mark.parametrize("pulled", [0, 1])
def test_close_is_forwarded(app, turn, pulled):
    class Response:
        closed = 0

        def __iter__(self):
            yield from "abc"

        def close(self):
            self.closed += 1

    response = Response()
    stream = turn.stream("llm", response)
    for _ in range(pulled):
        next(stream)
    stream.close()
    attributes = app.span("llm").attributes
    assert (response.closed, attributes["voice.outcome"]) == (1, "cancelled")
    assert attributes["voice.stage.items"] == pulled


def test_breaking_out_ends_the_stage(app, turn):
    for _ in turn.stream("llm", "abc"):
        break
    assert app.span("llm").attributes["voice.outcome"] == "cancelled"


def test_a_turn_that_fails_ends_its_half_read_streams(app, turn):
    tokens = turn.stream("llm", "abc")
    next(tokens)
    turn.end(OSError())
    assert (app.record()["status"], app.record()["problems"]) == ("no_reply", [])


def test_the_source_keeps_its_own_span_and_the_consumer_never_sees_it(app, turn, caplog):
    tracer = trace.get_tracer("library")

    def tokens():
        with tracer.start_as_current_span("request"):
            yield 1
            tracer.start_span("read").end()
            yield 2
            yield 3

    with turn.stream("llm", tokens()) as stream:
        next(stream), next(stream)
        tracer.start_span("consumer").end()
    assert app.span("request").parent == app.span("llm").context
    assert app.span("read").parent == app.span("request").context
    assert (app.span("consumer").parent, caplog.records) == (None, [])


def test_a_stage_held_across_a_yield_can_be_closed_from_elsewhere(app, turn, caplog):
    def tokens():
        with turn.stage("llm"):
            yield 1

    generator = tokens()
    contextvars.copy_context().run(next, generator)
    generator.close()
    assert (app.span("llm").attributes["voice.outcome"], caplog.records) == ("cancelled", [])


@pytest.mark.parametrize("form", ["iterable", "function", "coroutine", "coroutine function"])
def test_async_sources(app, clock, turn, form):
    async def tokens():
        for token in clock.items(200, 10):
            trace.get_tracer("http").start_span("read").end()
            yield token

    async def request():
        return tokens()

    async def main():
        source = request if "coroutine" in form else tokens
        return [t async for t in turn.stream("llm", source if "function" in form else source())]

    assert asyncio.run(main()) == ["x", "x"]
    assert timing(app.span("llm")) == [200, 210, 2, 0]
    assert [s.parent for s in app.spans if s.name == "read"] == [app.span("llm").context] * 2


def test_a_request_cancelled_before_its_first_token_is_not_fast(app, turn):
    async def tokens():
        await asyncio.Event().wait()
        yield "never"

    async def main():
        await asyncio.wait_for(anext(turn.stream("llm", tokens())), 0.01)

    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(main())
    assert app.span("llm").attributes["voice.outcome"] == "cancelled"
    assert turn.record()["llm_ttft_ms"] is None


def test_aclose_is_forwarded(app, turn):
    closed = []

    async def tokens():
        try:
            yield 1
        finally:
            closed.append(True)

    async def main():
        async with turn.stream("llm", tokens()) as stream:
            await anext(stream)
        return list(closed)

    assert asyncio.run(main()) == [True]
    assert app.span("llm").attributes["voice.outcome"] == "cancelled"


def test_an_async_stream_serves_several_tasks_and_outlives_a_timeout(app):
    class Source:
        def __init__(self):
            self.queue = asyncio.Queue()

        def __aiter__(self):
            return self

        async def __anext__(self):
            return await self.queue.get()

    async def main():
        source = Source()
        stream = otelvoice.start_turn().stream("llm", source)
        for word in "abcde":
            source.queue.put_nowait(word)
        words = [await anext(stream), await anext(stream)]
        words += await asyncio.gather(anext(stream), anext(stream), anext(stream))
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(anext(stream), 0.01)
        source.queue.put_nowait("f")
        return [*words, await anext(stream)]

    assert sorted(asyncio.run(main())) == list("abcdef")
    assert app.span("llm").attributes["voice.stage.items"] == 5
