"""A voice app in miniature, traced. Its models only sleep, so it needs no extra.

python examples/small_app.py
otelvoice report run --budget examples/budget.toml
"""

import random
import threading
import time

import otelvoice


def pause(low_ms, high_ms):
    time.sleep(random.uniform(low_ms, high_ms) / 1000)


def finish_transcript():
    pause(60, 140)
    return "when do you open"


def search(question):
    pause(20, 60)
    return ["We open at nine.", "We close at six."]


def generate(question, notes):
    pause(200, 450)
    for word in " ".join(notes).split():
        yield word + " "
        pause(15, 25)


def synthesise(tokens):
    sentence = ""
    for token in tokens:
        sentence += token
        if sentence.endswith(". "):
            pause(100, 180)
            yield sentence.encode()
            sentence = ""


def enqueue(audio, on_start):
    threading.Timer(0.04, on_start).start()


def answer(call_id, number, silence_ms):
    """The app calls this when its VAD has heard `silence_ms` of silence."""
    with otelvoice.turn(f"q{number}", conversation=call_id, language="en") as turn:
        turn.endpoint(silence_ms=silence_ms)
        with turn.stage("asr_final"):
            question = finish_transcript()
        with turn.stage("retrieve"):
            notes = search(question)
        tokens = turn.stream("llm", lambda: generate(question, notes))
        for audio in turn.stream("tts", synthesise(tokens)):
            enqueue(audio, on_start=lambda: turn.mark("playback_start"))


if __name__ == "__main__":
    otelvoice.configure("run", service="small-app")
    for number in range(1, 6):
        time.sleep(0.5)
        answer("call-1", number, silence_ms=500)
