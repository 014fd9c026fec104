"""A small example for each reader of rows, events and calls, to be damaged."""

SHAPES = (
    "id;e2e_ms;stages.endpoint;city\nq1;900,5;400;Oslo\n",
    '{"id":"q","heard_ms":9,"at":{"endpoint":4},"path":{"llm":9}}\n',
    '{"log":"INFO E2E: 1.2s"}\n{"type":"turn","e2e_ms":900}\n{"type":"turn"}\nINFO LLM metrics\n'
    "  ttftMs: 400\n",
    '{"a":[{"e2e_ms":900}],"b":[{"e2e_ms":800}]}\n{"turn_latencies":[1.2]}\n[["e2e"],[1]]',
    "timestamp,eou_delay,ttft,ttfb,total\n2026-05-04T09:40:58,0.3,0.6,0.2,1.1\n,,0.6,0.2,\n",
    "turn,t_user_eos,first_audio,playback_start,status\n1,1779552712.0,1779552713,1779552713.1,ok\n",
    "turn,stage,latency_ms\n1,stt,200\n1,llm,500\n1,tts,150\n1,total,1000\n",
    '{"call_id":"c","turns":[{"id":1,"metrics":{"e2e_ms":900,"stt_ms":"0.1 s"}}]}',
    '{"e2e":{"0":1.5,"1":2},"turn":{"0":1,"1":2}}',
    "12:00:01 INFO EOU metrics: end_of_utterance_delay=0.5\nINFO LLM metrics {'ttft': 0.4}\n"
    '{"type":"tts_metrics","ttfb":0.2,"duration":1,"speech_id":"a","timestamp":1776148527.4}\n',
    "DEBUG ASTTService#0 TTFB: 0.2s\nDEBUG ALLMService#0 TTFB: 0.5s\n"
    '{"type":"metrics","data":{"ttfb":[{"processor":"ATTSService#0","value":0.2}]}}\n',
    '{"total_secs":1.5,"measured_from":"user_silence","user_turn_start_time":1779188991.1,'
    '"contributions":[{"key":"transcription","duration_secs":0.3}],"ttfb":[{"processor":"TTS"}]}',
    '{"id":"c","startedAt":"2026-05-06T10:17:51Z","artifact":{"messages":[{"role":"user","endTime":'
    '1778062680318},{"role":"bot","time":1778062683057}],"performanceMetrics":{"turnLatencies":'
    '[{"turnLatency":2653,"modelLatency":900}]}}}',
    '{"call_id":"c","latency":{"e2e":{"values":[900]}},"transcript_object":[{"role":"user","words":'
    '[{"start":1,"end":2}]},{"role":"agent","words":[{"start":3,"end":4}]}]}',
    '{"conversation_id":"c","transcript":[{"role":"user","message":"a","time_in_call_secs":1},'
    '{"role":"agent","message":"b","conversation_turn_metrics":{"metrics":'
    '{"convai_ttf_audio_since_silence":{"elapsed_time":1.3}}}}]}',
    '{"items":[{"type":"message","role":"user","content":["a"],"metrics":{"stopped_speaking_at":'
    '1779221007.5}},{"type":"message","role":"assistant","content":[],"metrics":{"e2e_latency":1}}]}',
    '{"name":"turn","traceId":"a","id":"b","startTime":"2026-12-25T11:22:39.043Z","duration_ms":9,'
    '"events":[{"name":"e","time":1779221007}],"metadata":{"attributes":{"turn.number":"1"}}}',
)
