"""From recordings of calls to turns. Every module here needs the `audio` extra."""

AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3")
