"""Which column is the wait. Each table is its columns, with an expression for each cell."""

import re
import shlex

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.timings import TURNS, answered, as_csv, is_estimate, timings, true, waits_of


def value(expression, turn):
    names = {name: getattr(turn, name) for name in dir(turn) if not name.startswith("_")}
    return eval(expression, names)


def rows_of(columns, turns=TURNS):
    pairs = [column.split("=", 1) for column in columns.split("; ")]
    return [{name: value(cell, turn) for name, cell in pairs} for turn in turns]


MEASURED = [
    ("turn_id=number; e2e_ms=wait; full_reply_spoken_ms=wait+reply", "wait"),
    ("turn=number%3; voice_to_voice_ms=wait; total_turn_ms=wait+reply; total_ms=wait+400", "wait"),
    ("V2V (s)=wait/1000; LLM TTFB (s)=llm/1000; ttfa=made/1000", "wait"),
    ("id=number; status='ok'; asr_ms=stt; llm_ms=llm; e2e_latency=wait/1000", "wait"),
    ("id=number; endpoint_ms=eou; llm_ttft_ms=llm; e2e_latency_ms=wait", "wait"),
    ("E2ELatency=wait; total_latency=sum; eou_delay=eou; ttft=llm; ttfb=tts", "wait"),
    ("End-to-End Latency (sec)=wait/1000; total_duration=(wait+reply)/1000", "wait"),
    ("speech_end_to_first_audio_ms=made; speech_end_to_stt_final_ms=stt", "made"),
    ("user_bot_latency_seconds=wait/1000; user_speech_duration=reply/1000", "wait"),
    ("e2e=f'{wait} ms'", "wait"),
    ("e2e=f'{wait/1000}s' if number%2 else f'{wait}ms'", "wait"),
    ("e2e_latency=f'0 days 00:00:0{wait/1000}'", "wait"),
    ("e2e_ns=wait*10**6; n=number", "wait"),
    ("e2e_us=wait*1000; avg_e2e_ms=1500; target_ms=800; llm_calls=1; total_tokens=reply", "wait"),
    ("heard_ms=wait; e2e_ms=made", "wait"),
    ("e2e_ms=wait; llm_ttfb_ms=llm/1000; tts_ttfb_ms=tts/1000", "wait"),
    ("t_user_eos=unix(); t_tts_first_audio=unix(made); t_playback_start=unix(wait)", "wait"),
    ("user_stopped_speaking_at=iso(); bot_started_speaking_at=iso(wait)", "wait"),
    ("speech_end=iso(); stt_final=iso(stt); first_token=iso(eou+llm); playback=iso(wait)", "wait"),
    ("userSpeechEnd=unix()*1000; agentSpeechStart=unix(wait)*1000; agentEnd=unix(reply)", "wait"),
    ("speech_end_ns=int(unix()*1000)*10**6; first_audio_ns=int(unix(made)*1000)*10**6", "made"),
    ("user_end_s=end/1000; agent_start_s=(end+wait)/1000; stt_ms=stt", "wait"),
    ("speech_end_ms=end; first_audio_ms=end+made; total_ms=made+reply", "made"),
    ("speech_end_ms=0; stt_final_ms=stt; tts_first_audio_ms=made", "made"),
    ("Speech End=iso()[11:23]; Playback Start=iso(wait)[11:23]", "wait"),
    ("speech_end='04/05/2026 '+iso()[11:23]; reply_start='04/05/2026 '+iso(wait)[11:23]", "wait"),
    ("speech_end=iso()[:19]; playback_start=iso(wait)[:19]; e2e_ms=wait", "wait"),
    ("speech_end=unix(); vad_end=unix(eou); playback_start=unix(wait); ttfa_ms=wait-eou", "wait"),
    ("user_speech_end_time=iso(); audio_playback_started_at=iso(wait); ts=iso(reply)", "wait"),
    ("endpoint_ms=eou; asr_ms=9; llm_first_ms=llm; first_audio_ms=made-eou", "made"),
    ("voice2voice_ms=wait; rolling_e2e_ms=1500; e2e_slo_ms=800", "wait"),
    ("e2e_first_audio_ms=made; e2e_last_audio_ms=made+reply; e2e_total_ms=made+reply", "made"),
    ("speech_end=unix(); response_start=unix(eou); first_audio=unix(made)", "made"),
    ("speech_end=unix(); agent_start=unix(eou); agent_audio_start=unix(wait)", "wait"),
    ("speech_end=unix(); first_chunk=unix(eou+llm); first_audio=unix(made)", "made"),
    ("audio_start=unix(-reply); speech_end=unix(); first_audio=unix(made)", "made"),
    ("user_turn_end=unix(eou); user_speech_end=unix(); bot_speech_start=unix(wait)", "wait"),
    ("last_user_audio=unix(); agent_responded_at=unix(wait)", "wait"),
    ("turn=number; status='no_error'; e2e_ms=wait", "wait"),
    ("turn=number; outcome='payment_failed' if number%2 else 'no'; e2e_ms=wait", "wait"),
    ("perf_counter_eos=500_000+end/1000; perf_counter_first_audio=500_000+(end+made)/1000", "made"),
    ("e2e_ms=number*2500", "number*2500"),
    ("input_audio_end=unix(); output_audio_start=unix(wait)", "wait"),
    ("turn=number; e2e_latency=f'PT{wait/1000}S'", "wait"),
]
ESTIMATED = [
    ("eou_ms=400+number*10; first_token=300+number; tts_ttfb_ms=tts", "700+number*11+tts"),
    ("e2e_saved_ms=stt; e2e_samples=wait*8; total_ms=wait", "wait"),
    ("call=1; turn=number; agent_latency=wait", "wait"),
    ("system_latency=wait/1000; user_latency=reply/1000+3", "wait"),
    ("llm_ttft_ms=llm; tts_ttfb_ms=tts; rtt_ms=wait", "wait"),
    ("user_turn_finalized_at=2000+(end+eou)/1000; first_audio_at=2000+(end+made)/1000", "made-eou"),
    ("speech_end_to_response_done_ms=made+reply; ttfa_ms=made", "made"),
    ("speech_end_to_agent_text_ms=eou+llm; llm_ttft_ms=llm; total_latency_ms=wait", "wait"),
    ("user_response_time=reply/1000; time_to_respond=wait/1000", "wait"),
    ("llm_ttft_ms=llm; tts_ttfb_ms=tts; total_ttfb_ms=wait", "wait"),
    ("eou_ms=eou; ttft_ms=llm; ttfb_ms=tts; playback_ms=reply", "sum"),
    ("vad_s=reply/1000; stt_s=stt/1000; llm_s=llm/1000; tts_s=tts/1000", "stt+llm+tts"),
    ("timestamp=iso(); eou_delay=eou/1000; ttft=llm/1000; ttfb=tts/1000; total=sum/1000", "sum"),
    ("EOU Delay (ms)=eou; TTFT (ms)=llm; TTFB (ms)=tts; Total Latency (ms)=sum", "sum"),
    ("Time to First Token=llm/1000; Time to First Byte=tts/1000; End of Utterance=eou/1000", "sum"),
    ("end_of_turn_delay=eou/1000; transcription_delay=stt/1000; llm_node_ttft=llm/1000; "
     "tts_node_ttfb=tts/1000; tts_audio_duration=reply/1000", "sum"),
    ("eouDelayMs=eou; sttLatencyMs=stt; llmTtftMs=llm; ttsTtfbMs=tts; llmDurationMs=reply", "sum"),
    ("eou=eou/1000; on_user_turn_completed_delay=0.2; ttft=llm/1000; ttfb=tts/1000", "sum+200"),
    ("eou_ms=eou; llm_ttft=llm/1000; tts_ttfb_ms=tts", "sum"),
    ("id=number; endpoint_ms=eou; llm_ttft_ms=llm; tts_ttfa_ms=tts", "sum"),
    ("stt_ttfb=stt/1000; llm_ttfb=llm/1000; tts_ttfb=tts/1000", "stt+llm+tts"),
    ("stt_s=stt/1000; llm_s=llm/1000; tts_s=reply/1000", "stt+llm+reply"),
    ("stt_time_sec=stt/1000; llm_time_sec=llm/1000; tts_time_sec=reply/1000; "
     "pipeline_time_sec=(stt+llm+reply)/1000", "stt+llm+reply"),
    ("stt_latency_sec=0; api_latency_sec=llm/1000; tts_latency_sec=tts/1000; "
     "total_latency_sec=(llm+tts)/1000", "llm+tts"),
    ("turn=number; totalLatencyMs=wait; ttftMs=llm", "wait"),
    ("totalLatencyMs=wait; ttftMs=llm; ttfbMs=tts", "wait"),
    ("Response Time (s)=wait/1000; response='Yes'", "wait"),
    ("latency=wait/1000", "wait"),
    ("ttftMs=llm; ttfaMs=tts; totalLatencyMs=wait+900", "wait+900"),
    ("ttfa_ms=made; total_ms=made+reply", "made"),
    ("time_to_first_audio=made/1000; stt=stt/1000; turn_duration=reply/1000", "made"),
    ("turn_latency_ms=wait; response_latency_ms=wait", "wait"),
    ("vad_end=unix(eou); first_audio=unix(made)", "made-eou"),
    ("eou_to_first_audio_ms=made-eou", "made-eou"),
    ("stt_final_ms=stt; llm_first_token_ms=eou+llm; tts_first_byte_ms=made; total=made", "made"),
    ("id=number; first_audio_ms=made; stt_ms=stt; llm_ttft_ms=llm", "made"),
]  # fmt: skip
# Each with the column that the message must name.
AMBIGUOUS = [
    ("E2E Delay=eou/1000; TTFT=llm/1000; TTFB=(wait-eou-llm)/1000; Total=wait/1000", "Total"),
    ("E2E Delay=eou/1000; TIFT=llm/1000; TTFB=tts/1000; Total=wait/1000", "Total"),
    ("prompt_tokens=wait-llm; completion_tokens=llm; total=wait", "total"),
    ("ttfb_ms=wait; e2e_ms=wait+reply", "ttfb_ms"),
    ("llm_ttft_ms=llm; tts_ttfb_ms=tts; stt_to_tts_ms=wait", "stt_to_tts_ms"),
    ("response_speed_ms=wait-550; answer_delay_ms=wait", "answer_delay_ms"),
    ("e2e_ms=wait-550; answer_delay_ms=wait", "answer_delay_ms"),
    ("voice_to_voice_ms=wait-550; e2e_ms=wait", "e2e_ms"),
    ("e2e_latency_ms=wait-550; felt_ms=wait", "felt_ms"),
    ("response_time_ms=wait+reply; ttfab_ms=wait", "ttfab_ms"),
    ("e2e_ms=wait+reply; ttfa_ms=wait", "ttfa_ms"),
    ("e2e_latency=wait-300; total_latency=wait", "total_latency"),
    ("latency_ms=wait; total_latency_ms=wait+reply", "latency_ms"),
    ("ttfa_ms=wait-eou; eou_ms=eou; total_ms=wait", "total_ms"),
    ("server_v2v_ms=made; client_v2v_ms=wait", "client_v2v_ms"),
    ("response_ms=wait-500; kendrick_ms=wait", "kendrick_ms"),
    ("turn=number; t1_ms=end; t2_ms=end+wait; ttfab_onset_ms=wait", "ttfab_onset_ms"),
    ("id=number; asr_ms=stt; llm_ttft_ms=llm; pause_ms=wait", "pause_ms"),
    ("eou=eou; ttft=llm; ttfb=tts; felt_ms=wait", "felt_ms"),
    ("n=number; kendrick=wait", "kendrick"),
    ("turn=number; total_latency_ms=wait/1000", "total_latency_ms"),
    ("id=number; e2e_ms=wait/1000", "e2e_ms"),
    ("e2e_seconds=wait", "e2e_seconds"),
    ("e2e=wait*1000", "e2e"),
    ("turn=number; turn_ms=wait", "turn_ms"),
    ("speech_end_ms=eou; first_audio_ms=wait", "first_audio_ms"),
    ("turn=number; endpoint_ms=eou; first_audio_ms=wait", "first_audio_ms"),
    ("stt_final_ms=stt; llm_first_token_ms=eou+llm; tts_first_audio_ms=wait", "tts_first_audio_ms"),
    ("ttft_ms=eou+llm; ttfb_ms=wait; total_ms=wait+reply//3", "ttfb_ms"),
    ("speech_end=unix(); playback_start=unix(wait-300); e2e_ms=wait", "e2e_ms"),
]


@pytest.mark.parametrize("form", [as_csv, list], ids=["csv", "json"])
@pytest.mark.parametrize(("columns", "wait"), MEASURED + ESTIMATED)
def test_the_wait_is_found(cli, save, columns, wait, form):
    records = cli.records(save(form(rows_of(columns))))
    assert waits_of(records) == true(lambda turn: value(wait, turn))
    assert set(map(is_estimate, records)) == {(columns, wait) in ESTIMATED}
    for record in records:
        stages = [ms for ms in record["stages"].values() if ms is not None]
        assert sum(stages) == pytest.approx(record["heard_ms"] or record["e2e_ms"], abs=0.01)


@pytest.mark.parametrize("form", [as_csv, list], ids=["csv", "json"])
@pytest.mark.parametrize(("columns", "cause"), AMBIGUOUS)
def test_a_refusal_gives_the_option_that_settles_it(cli, save, columns, cause, form):
    path = save(form(rows_of(columns)))
    message = cli.error("report", path)
    assert cause in message
    offered = [*re.findall(r"--column ('[^']+'|\S+?)(?:,? |$)", message), "wait_ms=kendrick"]
    option = next(shlex.split(each)[0] for each in offered if f"={cause}" in each)
    assert waits_of(cli.records(path, "--column", option)) == true("wait")


def test_an_stt_that_may_or_may_not_be_inside_the_endpoint(cli, save):
    path = save(as_csv(rows_of("vad_ms=eou; stt_ms=stt; llm_ttft_ms=llm; tts_ttfb_ms=tts")))
    assert "--column transcript_ms=stt_ms, or --column asr_ms=stt_ms" in cli.error("report", path)
    assert waits_of(cli.records(path, "--column", "transcript_ms=stt_ms")) == true("sum")
    after = waits_of(cli.records(path, "--column", "asr_ms=stt_ms"))
    assert after == true(lambda turn: turn.sum + turn.stt)


@pytest.mark.parametrize(
    ("columns", "doubt"),
    [
        ("llm_ms=llm; tts_ms=tts; playback_ms=reply; total=llm+tts+reply", "include playback_ms"),
        ("ttft=llm; ttfb=tts; audio_duration=reply; e2e=wait+reply", "include audio_duration"),
        ("vad_ms=100; eou_ms=eou; ttft_ms=llm; ttfb_ms=tts", "vad_ms, eou_ms or their sum"),
        ("stt_ms=stt; agent_latency_ms=llm; tts_ms=tts", "known to mean the wait"),
        ("request_time=700+end/1000; response_time=700+(end+wait)/1000", "wait_ms=NAME"),
        ("t_llm=2000+(end+llm)/1000; t_tts=2000+(end+made)/1000", "wait_ms=NAME"),
        ("turn=number; total_time_s=end/3000", "wait_ms=NAME"),
        ("rtt_ms=playback", "known to mean the wait"),
        ("heard_you=2000+end/1000; first_audio_at=2000+(end+made)/1000", "wait_ms=NAME"),
        ("user_stopped_at=unix(); tts_started_at=unix(made)", "wait_ms=NAME"),
        ("e2e=wait/1000 if number < 4 else wait", "in seconds in some rows, and in ms in others"),
    ],
)
def test_other_doubts(cli, save, columns, doubt):
    assert doubt in cli.error("report", save(as_csv(rows_of(columns))))


def test_a_total_that_runs_to_the_end_of_the_reply(cli, save):
    columns = "stt_ms=stt; llm_ttft_ms=llm; llm_total_ms=llm+600; tts_ttfb_ms=tts; tts_total_ms=900"
    path = save(as_csv(rows_of(f"{columns}; total_ms=stt+llm+1500")))
    assert "wait_ms=stt_ms+llm_ttft_ms+tts_ttfb_ms" in cli.error("report", path)
    found = cli.records(path, "--column", "wait=stt_ms+llm_ttft_ms+tts_ttfb_ms")
    assert waits_of(found) == true(lambda turn: turn.stt + turn.llm + turn.tts)
    assert all(map(is_estimate, found))


def test_parts_in_the_wrong_unit_are_not_added_up(cli, save):
    path = save(as_csv(rows_of("eou_ms=eou; llm_ttft_ms=llm/1000; tts_ttfb_ms=tts")))
    assert "--column llm_ttft_ms=llm_ttft_ms:s" in cli.error("report", path)
    assert waits_of(cli.records(path, "--column", "llm_ttft_ms=llm_ttft_ms:s")) == true("sum")


def test_time_that_no_part_explains_is_given_to_no_stage(cli, save):
    rows = rows_of("eou_ms=eou; stt_ms=stt; llm_ttft_ms=llm; tts_ttfb_ms=tts; e2e_ms=wait")
    for turn, record in zip(TURNS, cli.records(save(rows)), strict=True):
        rest = turn.buffer + turn.playback
        assert list(record["stages"].values()) == [
            turn.eou,
            0,
            None,
            turn.llm,
            turn.tts,
            None,
            rest,
        ]
        assert (record["transcript_ms"], record["llm_ttft_ms"]) == (turn.stt, turn.llm)


def test_running_totals_are_not_taken_for_the_stages_own_times(cli, save):
    rows = rows_of("stt_final_ms=stt; llm_first_token_ms=eou+llm; tts_first_byte_ms=made; e2e=made")
    for turn, record in zip(TURNS, cli.records(save(rows)), strict=True):
        assert (record["llm_ttft_ms"], record["tts_ttfa_ms"]) == (None, None)
        assert record["stages"]["first_audio_after_token"] == turn.buffer + turn.tts


def test_instants_give_stages_and_a_time_of_day(cli, save):
    columns = "eos=unix(); eou=unix(eou); stt_end=unix(stt); llm_start=unix(eou); "
    columns += "first_token=unix(eou+llm); first_audio=unix(made); playback_start=unix(wait)"
    for turn, record in zip(TURNS, cli.records(save(rows_of(columns)[::-1])), strict=True):
        stages = [turn.eou, 0, None, turn.llm, turn.buffer + turn.tts, turn.playback, 0]
        assert list(record["stages"].values()) == stages
        assert (record["speech_end_unix_ms"], record["llm_ttft_ms"]) == (
            turn.unix() * 1000,
            turn.llm,
        )


SPELLINGS = (
    lambda words: "_".join(words),
    lambda words: " ".join(words).title(),
    lambda words: "-".join(words).upper(),
    lambda words: words[0] + "".join(map(str.capitalize, words[1:])),
)


@settings(max_examples=60, derandomize=True, suppress_health_check=list(HealthCheck), deadline=None)
@given(
    st.integers(0, 999),
    st.integers(1, 9),
    st.sampled_from(SPELLINGS),
    st.sampled_from([("", 1), ("", 1000), ("ms", 1), ("s", 1000), ("seconds", 1000)]),
    st.permutations(["eou delay", "llm ttft", "tts ttfb", "total latency", "transcription delay"]),
    st.booleans(),
)
def test_any_spelling_order_and_unit(cli, save, seed, count, spell, unit, names, has_total):
    fields = {"eou": "eou", "llm": "llm", "tts": "tts", "tot": "sum", "tra": "stt"}
    columns = "; ".join(
        f"{spell(f'{name} {unit[0]}'.split())}={fields[name[:3]]}/{unit[1]}"
        for name in names
        if has_total or name != "total latency"
    )
    turns = timings(count, seed)
    records = cli.records(save(as_csv(rows_of(columns, turns))))
    assert waits_of(records) == true("sum", turns)
    assert [record["endpoint_ms"] for record in answered(records)] == true("eou", turns)
