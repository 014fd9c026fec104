"""Finds the answer's first text or sound among the items of a stream.

An item goes through `framing` if it is raw JSON or server-sent events, then through `shapes`, which
knows where each provider puts its text and audio, and audio lastly through `containers`.
"""
