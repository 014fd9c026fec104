"""Files from real encoders. FFmpeg's demuxer says where the first packet of audio lies."""

import io

import av
import numpy as np
import pytest
import soundfile

from support.streams import SOUND, first_output, in_chunks

RATE = 24_000
TONE = (8_000 * np.cos(np.arange(RATE) / 9) + 77).astype(np.int16)


def from_ffmpeg(container, codec, rate=RATE, **options):
    file = io.BytesIO()
    with av.open(file, "w", container, options) as output:
        output.metadata["title"] = "data OggS " * 40
        stream = output.add_stream(codec, rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(TONE[None], "s16", "mono")
        frame.sample_rate = rate
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def from_libsndfile(container, codec=None):
    file = io.BytesIO()
    soundfile.write(file, TONE, RATE, codec, format=container)
    return file.getvalue()


FILES = {
    "wav with tags": lambda: from_ffmpeg("wav", "pcm_s16le"),
    "rf64": lambda: from_libsndfile("RF64"),
    "aiff": lambda: from_ffmpeg("aiff", "pcm_s16be"),
    "au": lambda: from_ffmpeg("au", "pcm_s16be"),
    "caf": lambda: from_libsndfile("CAF"),
    "flac": lambda: from_ffmpeg("flac", "flac"),
    "mp3 with id3": lambda: from_ffmpeg("mp3", "libmp3lame"),
    "mp3 with id3 only": lambda: from_ffmpeg("mp3", "libmp3lame", write_xing="0"),
    "mp3 at 44.1 kHz": lambda: from_ffmpeg("mp3", "libmp3lame", 44_100, id3v2_version="0"),
    "mp3 at 8 kHz": lambda: from_ffmpeg("mp3", "libmp3lame", 8_000),
    "mp3 from lame": lambda: from_libsndfile("MP3"),
    "ogg opus": lambda: from_ffmpeg("ogg", "libopus"),
    "ogg vorbis": lambda: from_libsndfile("OGG", "VORBIS"),
    "webm": lambda: from_ffmpeg("webm", "libopus", live="1"),
    "mp4": lambda: from_ffmpeg("mp4", "aac", movflags="frag_keyframe+empty_moov"),
    "aac with no header": lambda: from_ffmpeg("adts", "aac"),
}


def header_size(file):
    with av.open(io.BytesIO(file)) as container:
        packet = next(container.demux())
        return file.index(bytes(packet), max(packet.pos or 0, 0))


@pytest.mark.parametrize("name", FILES)
def test_a_header_is_not_sound_however_it_is_cut(app, clock, name):
    file = FILES[name]()
    size = header_size(file)
    for chunk_size in (1, 3, 7, 100, 10**6):
        items = [*in_chunks(file[:size], chunk_size), file[size:]]
        assert first_output(app, clock, "tts", items) == (len(items), False)
    items = [file[: size // 2], file[size // 2 : size + 20], file[size + 20 :]]
    assert first_output(app, clock, "tts", items) == (2, False)


def test_silence_after_a_header_is_not_sound(app, clock):
    file = from_ffmpeg("wav", "pcm_s16le")
    header = file[: header_size(file)]
    assert first_output(app, clock, "tts", [header + bytes(80), header, SOUND]) == (3, False)


@pytest.mark.parametrize(
    "header", [b"RIFF" + bytes(40), b"OggS" + bytes(60), b"ID3\4\0\0\x7f\0\0\0"]
)
def test_a_malformed_header_gives_an_estimate(app, clock, header):
    assert first_output(app, clock, "tts", [header, SOUND]) == (2, True)
