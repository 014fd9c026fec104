"""Scores turn records against the truth of a scripted call.

right    the status, the wait and every figure that is not marked agree with the truth
flagged  the spans cannot reveal the wait, and the record says that it does not know
wrong    anything else: a missing turn, a wrong wait, or a wrong figure with no mark on it
phantom  an answered or no_reply record of an utterance that never was
"""

TOLERANCE_MS = 40
INSTANTS = ("transcript", "first_token", "first_audio")
MARKS_ON_THE_WAIT = {"speech_end", "heard_ms", "e2e_ms"}


def distance_ms(true, record):
    """How far a record lies from an utterance, or None if it cannot be of that utterance."""
    if record["speech_end_unix_ms"] is not None and record["status"] != "incomplete":
        apart = abs(record["speech_end_unix_ms"] - true["speech_end_unix_ms"])
        return apart if apart <= 2500 else None
    # With no speech end to trust, take the utterance that ends soonest after the record began.
    later = true["speech_end_unix_ms"] - (record["start_unix_ms"] or 0)
    return 2500 + abs(later) if -1500 <= later <= 10_000 else None


def pair(truths, records):
    """Each utterance's nearest record, used once."""
    candidates = sorted(
        (apart, t, r)
        for t, true in enumerate(truths)
        for r, record in enumerate(records)
        if (apart := distance_ms(true, record)) is not None
    )
    pairs = {}
    for _, t, r in candidates:
        if t not in pairs and r not in pairs.values():
            pairs[t] = r
    return pairs


def is_off(got, want, tolerance_ms):
    return got is not None and want is not None and abs(got - want) > tolerance_ms


def judge(true, record, live, tolerance_ms):
    knowable = live or true.get("in_spans", True)
    want = true["answer_sound_ms"]
    if record is None:
        return ("wrong" if knowable or want is not None else "flagged"), "no record"
    if record["status"] == "incomplete":
        return ("wrong" if knowable else "flagged"), f"incomplete: {record['problems']}"
    if (want is not None) != (record["status"] == "answered"):
        return "wrong", f"{record['status']}, but it was {'never ' if want is None else ''}answered"
    if want is None:
        return "right", ""
    marked = set(record["inferred"])
    got = record["heard_ms"] or record["e2e_ms"]
    if got is None or is_off(got, want, tolerance_ms):
        admits = got is None or marked & MARKS_ON_THE_WAIT
        return (
            "flagged" if admits and not knowable else "wrong"
        ), f"wait {got and round(got)}, true {want:.0f}"
    figures = {name: (record["at"].get(name), true.get(f"{name}_ms")) for name in INSTANTS}
    figures["perceived_ms"] = (record["perceived_ms"], true.get("first_sound_ms"))
    figures["barge_in_ms"] = (record["barge_in_ms"], true.get("barge_in_ms"))
    off = [
        f"{name} {a:.0f}, true {b:.0f}"
        for name, (a, b) in figures.items()
        if is_off(a, b, tolerance_ms) and name not in marked
    ]
    return ("wrong", "; ".join(off)) if off else ("right", "")


def score(truths, records, *, live, tolerance_ms=TOLERANCE_MS):
    """The verdict on each utterance of one call, and on each phantom, with its reason."""
    records = [record for record in records if record["status"] != "unprompted"]
    pairs = pair(truths, records)
    for t, true in enumerate(truths):
        if true.get("live_only") and not live:
            continue
        verdict, reason = judge(true, records[pairs[t]] if t in pairs else None, live, tolerance_ms)
        yield verdict, f"turn {t + 1}: {reason}"
    for r, record in enumerate(records):
        if r not in pairs.values() and record["status"] in ("answered", "no_reply"):
            yield "phantom", f"{record['status']}, wait {record['heard_ms']}"


def faults(truths, records, **options):
    return [
        said
        for verdict, said in score(truths, records, **options)
        if verdict in ("wrong", "phantom")
    ]
