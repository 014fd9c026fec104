def test_by_and_where(cli, turns):
    groups = cli.report(turns, "--by", "model")["groups"]
    found = [
        (g["by"]["model"], g["turns"]["total"], g["metrics"]["wait_ms"]["p50"]) for g in groups
    ]
    assert found == [("small", 6, 1200), ("big", 4, 1700), (None, 2, None)]
    picked = cli.records(turns, "--where", "model=big", "--where", "id=7", "--where", "id=2")
    assert [record["id"] for record in picked] == ["7"]
    assert "try id, model, service, status" in cli.error("report", turns, "--by", "modle")
    assert "model is big, small" in cli.error("report", turns, "--where", "model=huge")
    assert "KEY=VALUE" in cli.error("records", turns, "--where", "model")


def test_since_and_until(cli, forty_turns):
    times = [record["speech_end_unix_ms"] for record in cli.records(forty_turns)]
    picked = cli.records(
        forty_turns, "--since", int(times[2]), "--until", "2027-01-15T09:00:15+01:00"
    )
    assert [record["id"] for record in picked] == ["q2", "q3", "q4"]
    assert "these are from 2027-01-15 07:59:59" in cli.error(
        "report", forty_turns, "--until", "2020-01-01"
    )
    assert "is not a time" in cli.error("report", forty_turns, "--since", "monday")
