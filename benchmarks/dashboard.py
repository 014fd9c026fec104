"""Times the dashboard with a million turns stored: the first page, a filter and a search.

Usage: dashboard.py [FOLDER]. Filling the store takes minutes, so a FOLDER is kept for the next run.
"""

import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from otelvoice._support.encoding import encode_json

from support.programs import wait_until
from support.server import serving
from support.traffic import HOUR_MS, Scenario

TURNS, PARTS = 1_000_000, 20
REPEATS = 5
WORDS = (
    "when do you open tomorrow is my order ready yet can pay by card want a refund for the blue "
    "bicycle repair electric bikes what does full service include how long warranty please book"
)
RARE_LABEL, RARE_WORDS = "plan=trial", "purple unicycle"
PAGES = {
    "the first page": "/",
    "a filter on a fifth of the turns": "/?where=language=ko",
    "a filter on a rare label": f"/?where={RARE_LABEL}",
    "the last hour": "/?since=1h",
    "the list of calls": "/calls",
    "the list, worst first": "/calls?sort=worst",
    "a search for rare words": f"/calls?search={RARE_WORDS}",
    "a search for a common word": "/calls?search=refund",
    "a search that finds nothing": "/calls?search=no such thing",
    "a search for an id": "/calls?search=part3-call-77",
    "one call": "/call?id=part3-call-77",
    "/api/explain": "/api/explain",
}


def fill(data):
    """As `--import` would store them. The last twentieth has a slowdown for one language."""
    rng, hours = random.Random(0), 24 / PARTS
    (data / "spans").mkdir(parents=True)
    with (data / "spans/0000000000000000.turns.jsonl").open("wb") as log:
        for part in range(PARTS):
            start_ms = time.time() * 1000 - (PARTS - part) * hours * HOUR_MS
            change = {"extra_ms": 200 * (part == PARTS - 1), "where": {"language": "ko"}}
            scenario = Scenario(round(1.02 * TURNS / PARTS), 8, hours, start_ms, **change)
            for record in scenario.records(part)[: TURNS // PARTS]:
                call = record.conversation_id = f"part{part}-{record.conversation_id}"
                record.trace_id, record.span_id = rng.randbytes(16).hex(), rng.randbytes(8).hex()
                record.id = record.span_id
                record.text, record.reply = (
                    " ".join(rng.sample(WORDS.split(), n)) for n in (6, 12)
                )
                record.attributes |= {"service": "shop", "caller": f"+1{hash(call) % 10**10}"}
                if call == "part1-call-5":
                    record.text, record.attributes["plan"] = RARE_WORDS, "trial"
                log.write(encode_json(record) + b"\n")


def seconds(server, path):
    began = time.perf_counter()
    reply = server.get(path)
    assert (reply.ok, 'id="error"' in reply.text) == (True, False), path
    return time.perf_counter() - began


def measure(data):
    if not data.exists():
        fill(data)
    with serving(data) as server:
        wait_until(lambda: time.sleep(1) or not server.total("otelvoice_index_behind_bytes"), 1_800)
    with serving(data, "--budget", "sub-second") as server:
        assert server.metrics()  # its indexer is up
        print(f"{'seconds':36} first  median of {REPEATS} more")
        for name, path in PAGES.items():
            first, *more = (seconds(server, path) for _ in range(1 + REPEATS))
            print(f"{name:36} {first:5.2f}  {statistics.median(more):5.2f}", flush=True)
        found = server.get("/api/explain").json()
        assert (found["turns"]["total"], found["where"]) == (TURNS, {"language": "ko"})
        calls = server.get(f"/api/calls?search={RARE_WORDS}").json()["calls"]
        assert [call["id"] for call in calls] == ["part1-call-5"]
    print(f"{sum(f.stat().st_size for f in data.glob('.index/*')) / 2**20:,.0f} MB of index")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(sys.argv[1] if sys.argv[1:] else f"{folder}/data"))
