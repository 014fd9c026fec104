import json
from urllib.request import urlopen

import pytest

from otelvoice._model.record import Record
from otelvoice.analysis._turns.search import Search

from support.cli import write_lines
from support.recorded import check_call_page, recorded_run
from support.stored import DATA
from support.traffic import Scenario


@pytest.fixture
def run(app, clock, tmp_path):
    return recorded_run(app, clock, tmp_path / "run")


def test_a_call_in_the_terminal(cli, run):
    said = cli("show", run, "--call", "call/1").words
    assert said.startswith("Call call/1: 3 turns in 11 s, from 2027-01-15 07:59:59 UTC; 1 got no")
    assert "Turn 2 at 0:06.5: no answer in 3,700 ms caller: Hello? failed: llm: Timeout" in said
    assert "Turn 2 is the worst" in said
    assert "tool look_up_order 500 200 ....." in cli("show", run, "--turn", 1).words
    assert cli.json("show", run, "--call", "q2")["turns"] == cli.records(run)


@pytest.mark.parametrize(("transport", "has_spans"), [(120, True), (20, False)])
def test_a_callers_folder_gets_its_steps_from_the_agents_spans(cli, run, transport, has_spans):
    """Unless those tell of another wait than the record does."""
    record, folder = cli.records(run)[0], run.parent / "called"
    record["heard_ms"] += 120
    folder.mkdir()
    write_lines(folder / "turns.jsonl", [record | {"transport_ms": transport}])
    (folder / "caller.json").write_text("{}")
    assert "look_up_order" not in cli("show", folder).words
    run.rename(folder / "agent")
    said = cli("show", folder).words
    assert ("tool look_up_order 500 200" in said) == has_spans
    assert not has_spans or f"audio buffers {record['heard_ms'] - 120:,.0f} 120 " in said
    assert cli.json("show", folder, "--call", "call/1")["turns"] == cli.records(folder)


@pytest.mark.parametrize("width", [390, 1280])
def test_one_file_with_the_sound_in_it(cli, run, tmp_path, visit, width):
    assert cli("show", run / "spans.jsonl", "--html", tmp_path / "call.html").code == 0
    (run / "recordings/a.wav").unlink()
    page = visit(tmp_path / "call.html", viewport={"width": width, "height": 800})
    check_call_page(page)
    with urlopen(page.get_by_role("link", name="Perfetto file").get_attribute("href")) as file:
        assert "llm (error)" in {event["name"] for event in json.load(file)["traceEvents"]}


def test_a_recording_with_no_start_time_in_another_format(cli, run, tmp_path, visit):
    soundfile = pytest.importorskip("soundfile")
    (tmp_path / "sounds").mkdir()
    soundfile.write(tmp_path / "sounds/7.flac", *soundfile.read(run / "recordings/a.wav"))
    path = write_lines(
        tmp_path / "t", [{"id": n, "conversation_id": 7, "e2e_ms": 900} for n in (1, 2)]
    )
    cli("show", path, "--recordings", tmp_path / "sounds", "--html", tmp_path / "call.html")
    page = visit(tmp_path / "call.html")
    page.locator("#wave canvas").first.wait_for()
    assert "Nothing says when this recording began" in page.locator("main").inner_text()


def test_a_frameworks_critical_path_adds_up_to_each_wait(cli, tmp_path, visit):
    call = DATA / "livekit-seed1/spans.jsonl.gz"
    cli("show", call, "--html", tmp_path / "call.html")
    titles = visit(tmp_path / "call.html").locator("#turn-4 .step.bold i")
    parts = titles.evaluate_all("all => all.map((each) => each.title)")
    assert "tool calls: 427 ms" in parts
    assert sum(float(part.split()[-2]) for part in parts) == pytest.approx(1_887, abs=3)


def test_the_list_of_calls_and_what_is_refused(cli, tmp_path):
    records = Scenario(turns=200, unanswered=0.02).records(0)
    path = write_lines(tmp_path / "t", [record.to_dict() for record in records])
    listed = cli.json("show", path, "--sort", "turns", "--limit", 2)
    sizes = sorted(sum(r.call_id == id for r in records) for id in {r.call_id for r in records})
    assert ([call["turns"] for call in listed["calls"]], listed["total"]) == (
        sizes[:-3:-1],
        len(sizes),
    )
    assert "no answer in 6,000 ms" in cli("show", path).out.splitlines()[1]
    assert "could be any of" in cli.error("show", path, "--call", "call-")
    assert "no call has the id" in cli.error("show", path, "--call", "nobody")
    assert "choose one with --call" in cli.error("show", path, "--html", tmp_path / "x.html")
    assert "is not a folder" in cli.error("show", path, "--recordings", tmp_path / "absent")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("BLUE bicycle", [0]),
        ("bicycle, blue", [0]),
        ("de", [1]),
        ("language=de", [1]),
        ("555-0102", [1]),
        ("자전거", [1]),
        ("ab" * 16, [0]),
        ("abab", []),
        ("%", []),
        ("language", []),
    ],
)
def test_a_search(text, expected):
    records = [
        Record(id="a", trace_id="ab" * 16, text="Is my order, a blue bicycle, ready?"),
        Record(
            id="b", reply="자전거를 찾았어요", attributes={"language": "de", "from": "+15550102"}
        ),
    ]
    assert [n for n, is_found in enumerate(Search(text).among(records)) if is_found] == expected
