"""Traces Pipecat and LiveKit apps from inside their process, with no change to them."""
