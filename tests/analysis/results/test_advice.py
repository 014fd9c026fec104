from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otelvoice import analysis
from otelvoice.analysis._results.advice import advise
from otelvoice.analysis._results.report import build_report
from otelvoice.analysis._turns.table import TurnTable

from support.cli import write_lines
from support.simulated_bot import Bot
from support.stored import DATA


def mean_wait(bot):
    return bot.turns().sample("wait_ms").mean()


def stored(tmp_path, bot, name="turns.jsonl", **sizes):
    return write_lines(tmp_path / name, [r.to_dict() for r in bot.turns(**sizes).records()])


@pytest.mark.parametrize(
    ("fault", "stage", "setting", "cure"),
    [
        ({"stop_secs": 0.8}, "endpoint", "stop_secs", {"stop_secs": 0.2}),
        (
            {"user_speech_timeout": 1},
            "endpoint",
            "user_speech_timeout",
            {"user_speech_timeout": 0.3},
        ),
        ({"stt": 800}, "asr_final", "stt_streams", {"stt": 300}),
        ({"stt": 1000, "stt_streams": True}, "asr_final", "asr_model", {"stt": 500}),
        ({"retrieve": 400}, "retrieve", "retrieval", {"retrieve": 50}),
        ({"blocking": 400}, "retrieve", "event_loop", {"blocking": 0}),
        ({"llm": 900}, "llm", "llm_model", {"llm": 400}),
        ({"retry": 1200}, "llm", "retries", {"retry": 0}),
        ({"straggler": 1500}, "llm", "timeout", {"straggler": 0}),
        ({"cold": 900}, "llm", "warm_up", {"cold": 0}),
        ({"growth": 150}, "llm", "prompt_length", {"growth": 0}),
        ({"sentence": 450}, "text_buffer", "first_sentence", {"sentence": 80}),
        ({"tts": 600}, "tts", "tts_model", {"tts": 175}),
        ({"tts_speed": 1.25}, "tts", "chunk_size", {"chunk_size": 0.2}),
        ({"leading_silence": 300}, "leading_silence", "leading_silence", {"leading_silence": 0}),
    ],
    ids=str,
)
def test_a_fault_is_named_alone_with_the_gain_of_its_cure(fault, stage, setting, cure):
    bot = Bot(**fault)
    (advice,) = advise(bot.turns())
    assert (advice.stage, advice.setting) == (stage, setting)
    assert advice.gain_ms == pytest.approx(
        mean_wait(bot) - mean_wait(replace(bot, **cure)), rel=0.1
    )
    assert advise(replace(bot, **cure).turns()) == []


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 12), st.integers(1, 10), st.integers())
def test_a_healthy_bot_gets_no_advice(calls, turns, seed):
    assert advise(Bot().turns(calls, turns, seed)) == []


def test_the_text_has_the_setting_its_value_the_gain_and_the_risk():
    assert advise(Bot(stop_secs=0.8).turns())[0].text == (
        "`stop_secs` is 0.8. At 0.2 you would save about 600 ms; callers who pause may be cut off."
    )
    rude = advise(Bot(stop_secs=0.8, resumes_after=200).turns())[0]
    assert rude.text.endswith("may be cut off, as they already are in 50% of turns.")


def test_a_shorter_timer_gains_only_until_the_transcript_holds_the_turn_up():
    bot = Bot(user_speech_timeout=1.2, stt=1100, stt_streams=True)
    advice = advise(bot.turns())[0]
    true = mean_wait(bot) - mean_wait(replace(bot, user_speech_timeout=0.3))
    assert (advice.setting, advice.gain_ms) == ("user_speech_timeout", pytest.approx(true, abs=5))
    assert true < 400


def test_timers_that_run_side_by_side_are_advised_together():
    labels = {"setting.min_delay": 1.2}
    (advice,) = advise(Bot(stop_secs=1, labels=labels).turns())
    assert advice.text.startswith("`stop_secs` is 1 and `min_delay` is 1.2. At 0.2 and 0.5 you")


@pytest.mark.parametrize(
    ("known", "cure"),
    [
        ({"tts_takes_tokens": True, "text_aggregation_mode": "sentence"}, "With TOKEN"),
        ({"tts_takes_tokens": False, "text_aggregation_mode": "sentence"}, "a prompt that"),
        ({"tts_takes_tokens": True, "text_aggregation_mode": "token"}, "a prompt that"),
    ],
)
def test_tokens_are_advised_only_for_a_tts_that_takes_them_and_gets_none(known, cure):
    labels = {f"setting.{name}": value for name, value in known.items()}
    assert cure in advise(Bot(sentence=450, labels=labels).turns())[0].text


@pytest.mark.parametrize("streams", [True, False, None])
def test_streaming_is_advised_only_for_a_tts_that_is_known_not_to(streams):
    (advice,) = advise(Bot(tts=700, labels={"setting.tts_streams": streams}).turns())
    assert ("stream" in advice.text) == (streams is False)


def test_only_the_turns_with_the_slow_setting_count():
    turns = [*Bot(stop_secs=0.8).turns(calls=1).turns(), *Bot().turns(calls=3, seed=1).turns()]
    (advice,) = advise(TurnTable.of_turns(turns))
    assert advice.gain_ms == 150
    assert "about 600 ms in 25% of turns (150 ms on average)" in advice.text


def test_many_turns_give_the_advice_of_a_few():
    (advice,) = build_report(Bot(cold=900).turns(calls=600)).advice
    assert (advice.setting, advice.gain_ms) == ("warm_up", pytest.approx(150, abs=10))


def test_a_report_shows_the_settings_and_ends_with_three_changes(cli, tmp_path):
    bot = Bot(stop_secs=0.8, llm=660, sentence=300, leading_silence=150, tts_speed=1)
    path = stored(tmp_path, bot)
    advice = cli.report(path)["advice"]
    assert [each["setting"] for each in advice] == ["stop_secs", "chunk_size", "llm_model"]
    assert advice[0].keys() == {"stage", "setting", "gain_ms", "text"}
    words = cli("report", path).words
    assert words.endswith(f"3. {advice[2]['text']}")
    assert "end-of-turn detection stop_secs 0.8 s user_speech_timeout 0.2 s" in words
    assert advice[0]["text"] in cli("check", path, "--budget", "sub-second").words
    assert "stop_secs" not in cli("whatif", path, "--cut", "endpoint=600").words


def test_every_key_of_the_path_has_a_row_and_can_be_limited(cli, tmp_path):
    records = [r.to_dict() for r in Bot(leading_silence=300).turns().records()]
    for record in records:
        record["path"] |= {"llm": record["path"]["llm"] - 100, "Guard": 100}
    path = write_lines(tmp_path / "t.jsonl", records)
    assert cli.report(path)["path"].keys() == records[0]["path"].keys()
    assert cli.json("compare", path, path)["path"].keys() == records[0]["path"].keys()
    for shown in (cli("report", path).words, cli("compare", path, path).words):
        assert all(row in shown for row in ("Guard", "sentence buffering", "reply's start"))
    for key, limit in (("leading_silence", 299), ("Guard", 99), ("path.endpoint", 399)):
        (tmp_path / "b.toml").write_text(f"[p95]\n{key} = {limit}")
        assert analysis.check(path, tmp_path / "b.toml")["limits"][0]["over_ms"] == 1


def test_a_key_that_no_path_has_is_zero_only_where_it_would_have_shown(tmp_path):
    path = stored(tmp_path, Bot())
    assert analysis.check(path, {"p95": {"leading_silence": 0}})["within"]
    with pytest.raises(analysis.UserError, match="guardrail, which these turns never measured"):
        analysis.check(path, {"p95": {"guardrail": 100}})
    with pytest.raises(analysis.UserError, match="text_buffer"):
        analysis.check(path, {"p95": {"text_bufer": 100}})


@pytest.mark.parametrize(("after_ms", "count"), [(-200, 12), (700, 12), (800, 0), (None, 0)])
def test_a_caller_who_goes_on_at_once_was_cut_off(cli, tmp_path, after_ms, count):
    path = stored(tmp_path, Bot(resumes_after=after_ms))
    assert cli.report(path)["cut_off"] == {
        "count": count,
        "out_of": 24,
        "rate": count / 24,
        "estimated": 0,
    }
    assert analysis.check(path, {"max_cut_off_rate": 0.1})["within"] == (count == 0)


def test_cut_offs_that_were_not_measured_are_not_zero(cli, forty_turns):
    assert cli.report(forty_turns)["cut_off"] is None
    with pytest.raises(analysis.UserError, match="when the caller spoke again"):
        analysis.check(forty_turns, {"max_cut_off_rate": 0.1})


def test_faster_and_ruder_is_not_called_faster(cli, tmp_path):
    polite = stored(tmp_path, Bot(stop_secs=0.8), "a", calls=8)
    assert cli.json("compare", polite, stored(tmp_path, Bot(), "b", calls=8))["verdict"] == "faster"
    rude = cli.json("compare", polite, stored(tmp_path, Bot(resumes_after=100), "c", calls=8))
    assert (rude["verdict"], rude["reason"]) == (
        "unclear",
        "the typical turn takes less time, but more callers are cut off (0.0% to 50.0%)",
    )


def test_a_much_worse_tail_in_few_calls_is_not_called_faster(cli, tmp_path):
    def sides(calls):
        better = Bot(llm=180).turns(calls // 2, seed=1).records()
        hit = Bot(llm=180, straggler=3000).turns(calls, seed=2).records()[len(better) :]
        b = write_lines(tmp_path / "b", [record.to_dict() for record in better + hit])
        return stored(tmp_path, Bot(), "a", calls=calls), b

    few = cli.json("compare", *sides(8))
    assert few["verdict"] == "unclear"
    assert "typical turn takes less time, but the slowest turns look much worse" in few["reason"]
    words = cli("compare", *sides(8)).words
    assert words.count("on each side") == 1
    assert f"measure about {few['more_calls']} more calls" in words
    assert analysis.compare(*sides(8 + few["more_calls"]))["verdict"] == "slower"


@pytest.mark.parametrize(
    "kind", ["endpoint", "asr_final", "retrieve", "llm", "tool", "text_buffer", "tts"]
)
@pytest.mark.parametrize("call", ["livekit-seed1", "livekit-seed2", "pipecat-seed1"])
def test_a_frameworks_records_are_replayed_as_its_spans_are(call, kind):
    spans = DATA / call / "spans.jsonl.gz"
    if kind in analysis.report(spans)["path"]:
        from_spans, from_records = (
            analysis.whatif(given, cut={kind: 200})["metrics"]["wait_ms"]["mean"]
            for given in (spans, analysis.records(spans))
        )
        assert from_records == pytest.approx(from_spans, abs=30)  # one odd turn in eight


def test_records_know_that_the_transcript_holds_the_turn_up():
    bot = Bot(user_speech_timeout=1.2, stt=900, labels={"framework": "pipecat"})
    true = mean_wait(bot) - mean_wait(replace(bot, user_speech_timeout=0.3))
    advice = advise(TurnTable.of(bot.turns().records()))[0]
    assert advice.gain_ms == pytest.approx(true, abs=5)


def test_a_table_gets_advice_only_on_what_it_measured(cli, tmp_path):
    table = tmp_path / "turns.csv"
    table.write_text("voice_latency_total_ms,llm_ttft_ms\n" + "1900,400\n2000,450\n" * 3)
    report = cli.report(table)
    assert (report["metrics"]["wait_ms"]["max"], report["advice"]) == (2000, [])
    table.write_text("stt_s,llm_s,tts_s,total_s\n" + "0.2,0.5,1.5,2.2\n0.2,0.4,1.6,2.2\n" * 3)
    (advice,) = cli.report(table)["advice"]
    assert "for the whole reply" in advice["text"]
