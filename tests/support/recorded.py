"""A run's folder with one recorded call, whose times are all known."""

import json
import wave
from contextlib import suppress
from unittest.mock import patch

import numpy as np

import otelvoice
from otelvoice._support.settings import settings

from support.app import work

RATE = 8_000
MARKUP = '</script><img src=x onerror="window.hit=1">'


def recorded_run(app, clock, folder, id="call/1"):
    """The recording starts 2 s before the first turn. Turns are 5 s apart, and the second fails."""
    start_ms = clock.wall / 1e6 - 2_000
    for number, said in enumerate(("Is my blue bicycle ready?", "Hello?", MARKUP)):
        began = clock.wall
        with (
            suppress(TimeoutError),
            otelvoice.turn(f"q{number}", conversation=id, language="ko") as turn,
        ):
            turn.endpoint(silence_ms=500)
            with patch.object(settings, "transcripts", True):
                turn.transcript(said)
            work(turn, clock, "tool", 200, tool="look_up_order")
            with turn.stage("llm", model="big-model") as llm:
                clock.sleep(3_000 if number == 1 else 300)
                if number == 1:
                    turn.mark("gave_up")
                    raise TimeoutError("no token in 3 s")
                llm.first()
            work(turn, clock, "tts", 400, first=100)
            turn.mark("playback_start", ago_ms=300)
        clock.sleep(5_000 - (clock.wall - began) / 1e6)
    (folder / "recordings").mkdir(parents=True)
    app.save(folder / "spans.jsonl")
    sound = np.zeros((17 * RATE, 2), np.int16)
    for second in (1, 6, 11):
        sound[second * RATE : round((second + 0.5) * RATE), 0] = 9_000 * np.sin(
            np.arange(RATE // 2)
        )
    with wave.open(str(folder / "recordings/a.wav"), "wb") as file:
        file.setparams((2, 2, RATE, 0, "NONE", ""))
        file.writeframes(sound.tobytes())
    about = {"conversation_id": id, "start_unix_ms": start_ms}
    (folder / "recordings/a.json").write_text(json.dumps(about))
    return folder


def check_call_page(page):
    """Of that call, in a file of its own or on the server."""
    assert page.locator("details[open]").get_attribute("id") == "turn-2"
    assert "TimeoutError: no token in 3 s" in page.locator("#turn-2 .fall").inner_text()
    page.locator("#turn-1 summary").click()
    steps = " ".join(page.locator("#turn-1 .fall").inner_text().split())
    assert "critical path 1,100 ms end-of-turn detection 500 ms tool look_up_order 200 ms" in steps
    assert "LLM big-model 300 ms" in steps
    page.locator("#wave canvas").first.wait_for()
    wave_box, wait = page.locator("#wave").bounding_box(), page.locator("#waits .wait").nth(1)
    assert abs((wait.bounding_box()["x"] - wave_box["x"]) / wave_box["width"] * 17 - 6.5) < 0.1
    page.get_by_label("Play from turn 3").click()
    position = "audio => audio.played.length ? audio.played.start(0) : audio.currentTime"
    assert 9 < page.locator("audio").evaluate(position) < 11
    page.get_by_role("button", name="❚❚ Pause").click()
    assert (page.locator("img").count(), page.evaluate("window.hit")) == (0, None)
    assert MARKUP in page.locator("#turn-3").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
