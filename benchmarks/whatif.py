"""Predicts what a delay in one stage of the demo would do, and then runs that.

python benchmarks/whatif.py

It needs the demo extra. The delayed and plain turns are interleaved, in about three minutes.
"""

import tempfile
import time
from pathlib import Path

import otelvoice
from otelvoice import analysis
from otelvoice._agent.local_llm import LocalModel
from otelvoice._demo.cast import Cast
from otelvoice._demo.harness import Harness

DELAY_MS = 500


class DelayedModel(LocalModel):
    delay_ms = 0

    def stream(self, messages, max_tokens):
        time.sleep(self.delay_ms / 1000)
        yield from super().stream(messages, max_tokens)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        out, llm = Path(scratch), DelayedModel()
        cast = Cast(out, llm)
        harness = Harness(cast.agent, cast.queries, out / "replies")
        for query in cast.asked:
            for llm.delay_ms in (0, DELAY_MS):
                otelvoice.configure(out / str(llm.delay_ms))
                harness.run(query.wav, "overlap")
        otelvoice.shutdown()
        plain, delayed = out / "0/spans.jsonl", out / f"{DELAY_MS}/spans.jsonl"
        reports = (
            analysis.report(plain),
            analysis.whatif(plain, cut={"llm": -DELAY_MS}),
            analysis.report(delayed),
        )
    before, predicted, real = (report["metrics"]["e2e_ms"]["p50"] for report in reports)
    print(f"p50: {before:,.0f} ms; delayed, {predicted:,.0f} predicted and {real:,.0f} real")
    print(f"error: {predicted / real - 1:+.1%}")
