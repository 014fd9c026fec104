"""From recordings of calls to turns. Every module here but `options` needs the `audio` extra."""

AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3"),
    *(".m4a", ".mp4", ".aac", ".webm", ".mka"),
)
