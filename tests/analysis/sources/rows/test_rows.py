"""CSV, Excel and Parquet as containers."""

import io
import sys
import zipfile
from datetime import datetime, timedelta
from decimal import Decimal

import openpyxl
import pandas as pd
import polars as pl
import pytest

from otelvoice import analysis

from support.stored import DATA
from support.timings import TURNS, as_csv, true, waits_of

HEADER = ("Timestamp", "EOU Delay", "TTFT", "TTFB", "Total Latency")
ROWS = [
    (datetime(2026, 5, 4, 9, t.number), *(ms / 1000 for ms in (t.eou, t.llm, t.tts, t.sum)))
    for t in TURNS
]
STAGE_SHEETS = {"EOU": "end_of_utterance_delay", "LLM": "ttft", "TTS": "ttfb"}
SUMMARY = [("Metric", "Value"), *[("Average total latency", 1.5)] * 9]


def workbook(**sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


@pytest.mark.parametrize(
    "sheets",
    [
        {"Summary": SUMMARY, "Turns": [HEADER, *ROWS]},
        {
            "Log": [
                ("Call of Monday",),
                (),
                HEADER,
                ("-",) * 5,
                *ROWS,
                (),
                ("Average", 0.5, 0.5, 0.2, 1.2),
            ]
        },
        {"Log": [HEADER, *ROWS], "Session summary": [HEADER, (None, 0.5, 0.5, 0.2, 1.2)]},
        {"Log": [HEADER, *ROWS], "Slowest": [HEADER, *ROWS[:2]]},
        {"Monday": [HEADER, *ROWS[:3]], "Tuesday": [HEADER, *ROWS[3:]]},
        {"Log": [HEADER, *((*row[:4], "=B2+C2+D2") for row in ROWS)]},
        {"Log": [(None, *HEADER), *((None, *map(str, row)) for row in ROWS)]},
        {
            kind: [("speech_id", name), *((f"s{n}", row[place]) for n, row in enumerate(ROWS))]
            for place, (kind, name) in enumerate(STAGE_SHEETS.items(), 1)
        },
    ],
    ids=range(8),
)
def test_workbooks(cli, save, sheets):
    records = cli.records(save(workbook(**sheets)))
    assert (waits_of(records), len(records)) == (true("sum"), 7)


@pytest.mark.parametrize(
    "column",
    [
        lambda t: {"total_latency": t.wait / 1000},
        lambda t: {"e2e_latency": timedelta(milliseconds=t.wait)},
        lambda t: {"e2e_ms": Decimal(t.wait), "day": datetime(2026, 1, 1).date(), "raw": b"\xff"},
        lambda t: {"metrics": {"e2e_ms": t.wait}, "tags": ["a"]},
        lambda t: {"speech_end": pd.Timestamp(t.iso()), "reply_start": pd.Timestamp(t.iso(t.wait))},
    ],
    ids=range(5),
)
def test_parquet(cli, save, column):
    frame = pd.DataFrame(map(column, TURNS), index=list("abcdefg"))
    assert waits_of(cli.records(save(frame.to_parquet()))) == true("wait")


def test_records_come_back_from_parquet(cli, tmp_path):
    call = DATA / "livekit-seed1/spans.jsonl.gz"
    pl.DataFrame(analysis.table(call)).write_parquet(tmp_path / "flat")
    pd.DataFrame(analysis.records(call)).to_parquet(tmp_path / "nested")
    assert cli.records(tmp_path / "flat") == cli.records(tmp_path / "nested") == cli.records(call)


def test_parquet_without_its_extra(cli, save, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "needs the 'parquet' extra" in cli.error("report", save(b"PAR1"))


def test_damaged_and_other_containers(cli, save):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("turns.csv", "id,e2e_ms")
    assert "unzip it" in cli.error("report", save(out.getvalue()))
    assert "damaged workbook" in cli.error("report", save(workbook(Log=[HEADER])[:900]))
    assert "is not Parquet" in cli.error("report", save(b"PAR1 and no more"))


def test_seconds_with_a_decimal_comma(cli, save):
    rows = [dict(zip(HEADER[1:], row[1:], strict=True)) for row in ROWS]
    assert waits_of(cli.records(save(as_csv(rows, delimiter=";").replace(".", ",")))) == true("sum")


@pytest.mark.parametrize("last", ["ok", '5" one', '5"', '"fine"'])
@pytest.mark.parametrize("header", ["id,e2e_ms,text", "turn,e2e_latency_ms,text"])
def test_an_unclosed_quote_costs_only_its_line(cli, save, header, last):
    path = save(
        f'{header}\na,500,hello\nb,500,"he said\n' + "c,5000,ok\n" * 50 + f"d,5000,{last}\n"
    )
    result = cli("check", path, "--budget", "sub-second")
    assert (result.code, "line 3 skipped: it opens a quotation" in result.err) == (1, True)
    assert waits_of(cli.records(path)) == [500, *[5000] * 51]


def test_cells_may_have_line_breaks_and_be_long(cli, save):
    texts = ["one,\ntwo, 3\nfour", "x" * 2**21, 'say "hi"\n']
    path = save(as_csv([{"text": text, "id": "a", "e2e_ms": 900} for text in texts]))
    assert [record["text"] for record in cli.records(path)] == [text.strip() for text in texts]


def test_a_nul_byte_costs_only_its_line(cli, save):
    result = cli("records", save("id,e2e_ms,city\na,900,Os\0lo\nb,800,Bergen\n"))
    assert (result.out.count("\n"), "line 2 skipped: it holds a NUL" in result.err) == (1, True)


@pytest.mark.parametrize("spell", [str.upper, lambda title: title.replace("_", " ").title()])
def test_our_own_header_respelled(cli, save, spell):
    header, rest = cli("records", DATA / "pipecat-seed1/spans.jsonl.gz", "--csv").out.split("\n", 1)
    titles = [title if "." in title else spell(title) for title in header.split(",")]
    found = cli.records(save(",".join(titles) + "\n" + rest))
    assert found == cli.records(DATA / "pipecat-seed1/spans.jsonl.gz")
