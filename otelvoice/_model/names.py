"""Every span and attribute name. Users have stored these: add to them, never rename them."""

TURN_SPAN = "voice.turn"
UPDATE_SPAN = "voice.update"  # what was said of a turn after its own span had ended
CALL_SPAN = "voice.call"  # says from the start of a call that it is traced live
# What was heard on a call, where the framework's own spans tell of its turns.
CALLER_SOUND_SPAN = "voice.caller_sound"
AGENT_SOUND_SPAN = "voice.agent_sound"
VAD_STOP_SPAN = "voice.vad_stop"
SETTINGS_SPAN = "voice.settings"
STALL_SPAN = "voice.loop_lag"
SOUND_PREFIX = "voice.sound."

PREFIX = "voice."
FORMAT = "voice.format"
SPAN_FORMAT = 1
INDEX = "voice.index"  # a turn numbers its child spans from 0, so that a lost one is noticed
REPLACES = "voice.replaces"  # this framework's own spans in the trace tell of the same turns
OUTCOME = "voice.outcome"

TURN_ID = "voice.turn.id"
TURN_CHILDREN = "voice.turn.children"
TURN_DISCARDED = "voice.turn.discarded"
TRANSCRIPT = "voice.turn.transcript"
REPLY = "voice.turn.reply"
TURN_NOTES = "voice.turn.notes"
TURN_PROBLEM = "voice.turn.problem"
STATUS = "voice.status"
INFERRED = "voice.inferred"
CUT_OFF = "voice.cut_off"
STAGE_TIME = "voice.stages.{}_ms"

MARK_PREFIX = "voice.mark."
ESTIMATED = "voice.estimated"
MARKS = (
    "speech_end",
    "endpoint_ready",
    "decided",
    "first_text",
    "filler_start",
    "leading_silence_start",
    "playback_start",
    "caller_resumed",
    "barge_in",
    "playback_stop",
    "gave_up",
    "text_shown",
)

# The parts of a stage that a record has a field for.
FAILED_ATTEMPTS = ("llm.failed", "tts.failed")  # each lasts until the next attempt begins
CHUNK_FILL = "tts.chunk_fill"

STAGE = "voice.stage"
STAGE_AFTER = "voice.stage.after"
STAGE_FILLER = "voice.stage.filler"
STAGE_DISCARDED = "voice.stage.discarded"
STAGE_FIRST_MS = "voice.stage.first_ms"
STAGE_FIRST_ESTIMATED = "voice.stage.first_estimated"
STAGE_LAST_MS = "voice.stage.last_ms"
STAGE_INPUT_MS = "voice.stage.input_ms"
STAGE_LEADING_SILENCE = "voice.stage.leading_silence"
STAGE_STREAMED = "voice.stage.streamed"
STAGE_ITEMS = "voice.stage.items"
STAGE_CONSUMER_WAIT_MS = "voice.stage.consumer_wait_ms"
AUDIO_MS = "audio_ms"  # a label: the length of the audio that a stage made
ENDPOINT_DECISION = "voice.endpoint.decision"
SILENCE_MS = "voice.endpoint.silence_ms"

# The semantic-conventions package has deprecated its gen_ai constants as moved.
CONVERSATION = "gen_ai.conversation.id"
OPERATION = "gen_ai.operation.name"
TIME_TO_FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
OPERATIONS = {
    "asr_final": "speech_to_text",
    "retrieve": "retrieval",
    "tool": "execute_tool",
    "llm": "chat",
    "tts": "text_to_speech",
}
GEN_AI_LABELS = {
    "model": "gen_ai.request.model",
    "provider": "gen_ai.provider.name",
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "tool": "gen_ai.tool.name",
}

SERVICE = "service.name"
ERROR_TYPE = "error.type"
