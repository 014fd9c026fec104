import csv
import io

from support.cli import write_lines
from support.stored import DATA

CALL = DATA / "livekit-seed1/spans.jsonl.gz"


def test_csv_keeps_text_from_becoming_formulas_and_reads_back(cli, tmp_path):
    records = cli.records(CALL)
    for record, text in zip(records, ("=1+1", "-x", "@a", "'q", 'a,"b"\nc', "한"), strict=False):
        record["text"] = record["attributes"]["city"] = text
    out = cli("records", write_lines(tmp_path / "t", records), "--csv").out
    rows = list(csv.DictReader(io.StringIO(out.removeprefix("\ufeff"), newline="")))
    assert [row["text"] for row in rows[:3]] == ["'=1+1", "'-x", "'@a"]
    assert float(rows[1]["asr_ms"]) == records[1]["asr_ms"] < 0
    (tmp_path / "t.csv").write_bytes(out.encode())
    assert cli.records(tmp_path / "t.csv") == records
