"""The commands that read recordings."""

import math
import sys
from argparse import Namespace
from pathlib import Path

from otelvoice._cli.analyse import query_of
from otelvoice._cli.output import as_json, say, show, write_file
from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra
from otelvoice.analysis._recordings import AUDIO_SUFFIXES
from otelvoice.exporters._perfetto.details import Details

with needs_extra("audio"):
    from otelvoice.analysis._recordings.alignment import align
    from otelvoice.analysis._recordings.call import read_call
    from otelvoice.analysis._recordings.files import AudioFile
    from otelvoice.analysis._recordings.findings import findings_of
    from otelvoice.analysis._recordings.recording import Channel
    from otelvoice.analysis._recordings.references import References
    from otelvoice.analysis._recordings.sweep import sweep, utterances_in
    from otelvoice.analysis._views.html.recording_page import call_page
    from otelvoice.analysis._views.recording import render_findings
    from otelvoice.analysis._views.recording_perfetto import call_timeline
    from otelvoice.analysis._views.sweep import plot_sweep, render_sweep
    from otelvoice.audio._endpointer import LONGEST_GAP_MS, SHORTEST_GAP_MS

_MOST_GAPS = 200


def audio(options: Namespace) -> int:
    paths = [path for path in (options.recording, options.agent) if path]
    if options.recording.is_dir():
        raise UserError(f"{options.recording} is a folder: for many calls, use `otelvoice report`")
    if not options.trace and (options.where or options.since or options.until or options.map):
        raise UserError("--where, --since, --until and --map choose spans, so they need --trace")
    details = Details()
    turns = query_of(options, options.trace).table(details.add).turns() if options.trace else None
    call = read_call(paths, options.user_channel, say)
    alignment = align(call, turns) if turns else None
    found, inputs = findings_of(call, alignment), [*paths, *options.trace]
    if options.html:
        write_file(options.html, call_page(call, alignment, found), inputs)
    if options.perfetto:
        write_file(options.perfetto, call_timeline(call, alignment, details), inputs)
    show(found, render_findings, options.json)
    return 0


def endpoint(options: Namespace) -> int:
    if not (0 if not options.sweep else SHORTEST_GAP_MS) <= options.gap * 1000 <= LONGEST_GAP_MS:
        raise UserError(f"--gap is in seconds, such as 0.5, and not {options.gap:g}")
    references = References(options.refs) if options.refs else None
    files = [AudioFile.at(path) for path in _audio_files(options.files)]
    channels = [Channel(file, min(options.user_channel, file.channels - 1)) for file in files]
    inputs = [*(file.path for file in files), *filter(None, [options.refs])]
    if options.sweep:
        if not 0 <= options.max_cutoff_rate < 1:
            raise UserError("--max-cutoff-rate is a share, such as 0.02 for 2%")
        gaps = _gaps(options.gaps)
        utterances = [u for c in channels for u in utterances_in(c, references, say)]
        result = sweep(utterances, gaps, round(options.gap * 1000, 3), options.max_cutoff_rate)
        if options.plot:
            write_file(options.plot, plot_sweep(result), inputs)
        if options.out:
            write_file(options.out, as_json(result), inputs)
        show(result, render_sweep, options.json)
        return 0
    if references is None or options.plot:
        raise UserError("give --refs for endpoint.json, or --sweep to weigh gaps and plot them")
    with needs_extra("audio"):
        from otelvoice.analysis._recordings.endpoints import Endpoints, find_endpoint  # loads torch
    ends = [references.of(file.path, file.seconds).end_s for file in files]
    rows = [find_endpoint(c, end, options.gap) for c, end in zip(channels, ends, strict=True)]
    document = as_json(Endpoints(options.gap, rows))
    write_file(options.out or Path("endpoint.json"), document, inputs)
    sys.stdout.buffer.write(document)
    return 0


def _audio_files(paths: list[Path]) -> list[Path]:
    files = []
    for path in paths:
        inside = (p for p in path.rglob("[!.]*") if p.suffix.lower() in AUDIO_SUFFIXES)
        files += sorted(inside) if path.is_dir() else [path]
    if not files:
        raise UserError(f"no WAV, FLAC, Ogg or MP3 file is in {', '.join(map(str, paths))}")
    return list({file.resolve(): file for file in files}.values())


def _gaps(text: str) -> list[float]:
    try:
        low, high, step = map(float, text.split(":"))
        count = math.floor((high - low) / step + 1e-9) + 1
    except (ValueError, ArithmeticError):
        count = 0
    if not (0 < count <= _MOST_GAPS and SHORTEST_GAP_MS <= low <= high <= LONGEST_GAP_MS):
        raise UserError(
            f"--gaps takes FROM:TO:STEP in ms, such as 200:1000:50: at most {_MOST_GAPS} gaps, "
            f"from {SHORTEST_GAP_MS} to {LONGEST_GAP_MS:,}"
        )
    return [round(low + step * index, 3) for index in range(count)]
