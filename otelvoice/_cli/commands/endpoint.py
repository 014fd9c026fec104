"""Find how long a silence should end the caller's turn, from recordings."""

import math
import sys
from argparse import Namespace
from pathlib import Path

from otelvoice._cli.arguments import Parser
from otelvoice._cli.output import as_json, say, show, write_file
from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra

_MOST_GAPS = 200


def add_arguments(parser: Parser) -> None:
    parser.file("files", "recordings, or folders of them", "WAV", nargs="+")
    parser.file("--refs", "a table of each file's name, text, and speech start and end in seconds")
    parser.value("--gap", "SECONDS", "the gap of silence that ends a turn in your app now", 0.5)
    parser.file("-o --out", "the JSON file to write (default, without --sweep: endpoint.json)")
    parser.flag("--sweep", "try a range of gaps, and count the callers that each would cut off")
    parser.value("--gaps", "FROM:TO:STEP", "with --sweep: the gaps to try, in ms", "200:1000:50")
    most = "with --sweep: the share of utterances that may be cut off"
    parser.value("--max-cutoff-rate", "SHARE", most, 0.02)
    parser.file("--plot", "with --sweep: also draw a chart, as SVG")
    parser.add_json()
    parser.add_user_channel()


def run(options: Namespace) -> int:
    with needs_extra("audio"):
        from otelvoice.analysis._recordings.files import AudioFile, audio_files_in
        from otelvoice.analysis._recordings.recording import Channel
        from otelvoice.analysis._recordings.references import References
        from otelvoice.analysis._recordings.sweep import sweep, utterances_in
        from otelvoice.analysis._views.sweep import plot_sweep, sweep_view
        from otelvoice.audio._endpointer import LONGEST_GAP_MS, SHORTEST_GAP_MS

    if not (SHORTEST_GAP_MS if options.sweep else 0) <= options.gap * 1000 <= LONGEST_GAP_MS:
        raise UserError(f"--gap is in seconds, such as 0.5, and not {options.gap:g}")
    references = References(options.refs) if options.refs else None
    files = [AudioFile.at(path) for path in audio_files_in(options.files)]
    channels = [Channel(file, min(options.user_channel or 0, file.channels - 1)) for file in files]
    inputs = [*(file.path for file in files), *filter(None, [options.refs])]
    if options.sweep:
        if not 0 <= options.max_cutoff_rate < 1:
            raise UserError("--max-cutoff-rate is a share, such as 0.02 for 2%")
        gaps = _gaps(options.gaps, SHORTEST_GAP_MS, LONGEST_GAP_MS)
        utterances = [u for c in channels for u in utterances_in(c, references, say)]
        result = sweep(utterances, gaps, round(options.gap * 1000, 3), options.max_cutoff_rate)
        if options.plot:
            write_file(options.plot, plot_sweep(result), inputs)
        if options.out:
            write_file(options.out, as_json(result), inputs)
        show(result, sweep_view, options.json)
        return 0
    if references is None or options.plot:
        raise UserError("give --sweep to compare or plot gaps, or --refs to write endpoint.json")
    with needs_extra("audio"):  # only this loads torch
        from otelvoice.analysis._recordings.endpoints import Endpoints, find_endpoint
    ends = [references.of(file.path, file.seconds).end_s for file in files]
    rows = [find_endpoint(c, end, options.gap) for c, end in zip(channels, ends, strict=True)]
    document = as_json(Endpoints(options.gap, rows))
    write_file(options.out or Path("endpoint.json"), document, inputs)
    sys.stdout.buffer.write(document)
    return 0


def _gaps(text: str, shortest: int, longest: int) -> list[float]:
    try:
        low, high, step = map(float, text.split(":"))
        count = math.floor((high - low) / step + 1e-9) + 1
    except (ValueError, ArithmeticError):
        count = 0
    if not (0 < count <= _MOST_GAPS and shortest <= low <= high <= longest):
        raise UserError(
            f"--gaps takes FROM:TO:STEP in ms, such as 200:1000:50: at most {_MOST_GAPS} gaps, "
            f"from {shortest} to {longest:,}"
        )
    return [round(low + step * index, 3) for index in range(count)]
