"""Fuzzes each of otelvoice's parsers with atheris. Keep each find as a test.

Usage: fuzz.py TARGET CORPUS_FOLDER -max_total_time=300
TARGET is a module in fuzzing/, which has `seeds` and `one_input`. None of them uses the network.
Put any small files of your own in the folder first, such as a workbook or a Parquet file.
"""

import sys
from importlib import import_module
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

LONGEST = 12_000

if __name__ == "__main__":
    program, name, corpus, *options = sys.argv
    with atheris.instrument_imports(include=["otelvoice"]):
        target = import_module(f"fuzzing.{name}")
    Path(corpus).mkdir(exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        content = seed.encode() if isinstance(seed, str) else seed
        Path(corpus, f"seed{number}").write_bytes(content[:LONGEST])
    atheris.Setup([program, f"-max_len={LONGEST}", corpus, *options], target.one_input)
    atheris.Fuzz()
