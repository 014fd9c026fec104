"""A user's own recordings and paragraphs, in place of the demo's."""

import re
from pathlib import Path

import numpy as np
import soundfile

from otelvoice._agent.interfaces import RATE
from otelvoice._demo.queries import TAIL_S, Query
from otelvoice._support.errors import UserError
from otelvoice._support.text import decode_text
from otelvoice.analysis._recordings import AUDIO_SUFFIXES
from otelvoice.analysis._recordings.files import AudioFile
from otelvoice.analysis._recordings.recording import Channel, listen
from otelvoice.analysis._recordings.references import References
from otelvoice.audio._segments import find_segments

_LONGEST_QUERY_S, _MAX_PARAGRAPHS, _MAX_WORDS = 60, 5_000, 300


def own_queries(folder: Path, copies: Path) -> list[Query]:
    """Each is copied at 16 kHz, with silence after it for the endpointer."""
    paths = _files(folder, AUDIO_SUFFIXES)
    if copies.resolve() == folder.resolve():
        raise UserError(f"the demo writes its own copies to {folder}: move your recordings")
    if len({path.stem for path in paths}) < len(paths):
        raise UserError(f"two recordings in {folder} have the same name but for the extension")
    references = References(folder / "refs.tsv") if (folder / "refs.tsv").exists() else None
    facts = _facts(folder / "facts.tsv")
    copies.mkdir(parents=True, exist_ok=True)
    queries = []
    for file in map(AudioFile.at, paths):
        if file.seconds > _LONGEST_QUERY_S:
            raise UserError(f"{file.path} is over {_LONGEST_QUERY_S} s: it must hold one question")
        if references:
            said = references.of(file.path, file.seconds)
            text, start_s, end_s = said.text, said.start_s, said.end_s
        elif speech := find_segments(listen([Channel(file, 0)])[0]):
            text, start_s, end_s = "", speech[0].start, speech[-1].end
        else:
            raise UserError(f"no speech was found in {file.path}")
        name, audio = file.path.stem, file.excerpt(0, file.seconds)[:, 0]
        wav, fact = copies / f"{name}.wav", facts.get(name.lower())
        soundfile.write(wav, np.pad(audio, (0, round(TAIL_S * RATE))), RATE, "PCM_16")
        queries.append(
            Query(name, text, wav, round(start_s * RATE), round(end_s * RATE), fact, fact)
        )
    return queries


def own_paragraphs(folder: Path) -> list[str]:
    paragraphs = []
    for path in _files(folder, (".txt", ".md")):
        text = "\n".join(decode_text(path.read_bytes()).splitlines())
        for block in re.split(r"\n\s*\n", re.sub(r"(?m)^#+ .*", "", text)):
            if len(words := block.split()) > _MAX_WORDS:
                raise UserError(
                    f"{path} has a paragraph of over {_MAX_WORDS} words: divide it with blank lines"
                )
            paragraphs += [" ".join(words)] * any(map(str.isalnum, block))
    if not 0 < len(paragraphs) <= _MAX_PARAGRAPHS:
        raise UserError(
            f"{folder} has {len(paragraphs):,} paragraphs: give 1 to {_MAX_PARAGRAPHS:,}"
        )
    return paragraphs


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder")
    found = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in suffixes)
    if not found:
        raise UserError(f"{folder} has no file that ends in {', '.join(suffixes)}")
    return found


def _facts(path: Path) -> dict[str, str]:
    lines = decode_text(path.read_bytes()).splitlines() if path.exists() else []
    rows = [re.split(r"\s*[\t;,|]\s*", line.strip(), maxsplit=1) for line in lines if line.strip()]
    return {row[0].strip('"').lower(): row[1].strip('"') for row in rows if len(row) == 2}
