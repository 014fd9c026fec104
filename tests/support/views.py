"""Every way to look at TRACES, and something that each must print."""

VIEWS = {
    "report {} --by status --budget call-centre": "Callers wait",
    "report {} --json": '"wait_ms"',
    "report {} --html OUT": "Callers wait",
    "check {} --budget sub-second --junit OUT": "Over budget",
    "check {} --budget sub-second --markdown": "| whole wait",
    "compare {} {} --html OUT": "unclear",
    "whatif {}": "would save the most",
    "whatif {} --cut llm=100 --cache audio=0.5,10": "the wait would go from",
    "records {} --csv": "heard_ms",
    "perfetto {}": '"traceEvents"',
}


def assert_shows(cli, view, traces, folder):
    result = cli(*({"{}": traces, "OUT": folder / "out"}.get(word, word) for word in view.split()))
    assert (result.code, VIEWS[view] in result.words) == (int(view.startswith("check")), True)
    assert "OUT" not in view or (folder / "out").stat().st_size > 0
