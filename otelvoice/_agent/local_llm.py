"""SmolLM2 in this process, on CTranslate2."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import ctranslate2
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from otelvoice._agent.downloads import cache_folder, fetch
from otelvoice._agent.interfaces import Messages
from otelvoice._support.errors import UserError

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
_REPLY, _END = "<|im_start|>assistant\n", "<|im_end|>"
_MAX_THREADS = 4  # a model this small gains nothing from more


class LocalModel:
    name = MODEL
    continues_replies = True

    def __init__(self) -> None:
        self._tokenizer = Tokenizer.from_file(str(fetch(MODEL, "tokenizer.json")))
        self._generator = ctranslate2.Generator(
            str(_converted_model()),
            compute_type="int8_float32",
            intra_threads=min(_usable_cores(), _MAX_THREADS),
        )

    def stream(self, messages: Messages, max_tokens: int) -> Iterator[str]:
        steps = self._generator.generate_tokens(
            self._prompt(messages), max_length=max_tokens, end_token=_END
        )
        with closing(steps):
            yield from self._first_line(step.token_id for step in steps)

    def stream_on_demand(self, messages: Messages, max_tokens: int, fixed: int) -> Iterator[str]:
        made: SimpleQueue[int | None] = SimpleQueue()
        wanted: SimpleQueue[bool] = SimpleQueue()

        def on_token(step: Any) -> bool:
            """Blocks until the next token is wanted, which frees the CPU. True stops generation."""
            made.put(step.token_id)
            return not wanted.get()

        def generate() -> None:
            try:
                self._generator.generate_batch(
                    [self._prompt(messages[fixed:])],
                    static_prompt=self._tokens(messages[:fixed]) or None,
                    max_length=max_tokens,
                    end_token=_END,
                    include_prompt_in_result=False,
                    callback=on_token,
                )
            finally:
                made.put(None)

        def token_ids() -> Iterator[int]:
            while (token_id := made.get()) is not None:
                yield token_id
                wanted.put(True)

        with ThreadPoolExecutor(1) as thread:
            generation = thread.submit(generate)
            try:
                yield from self._first_line(token_ids())
            finally:
                wanted.put(False)
        generation.result()

    def _prompt(self, messages: Messages) -> list[str]:
        if messages[-1]["role"] == "assistant":
            return self._tokens(messages[:-1], _REPLY + messages[-1]["content"])
        return self._tokens(messages, _REPLY)

    def _tokens(self, messages: Messages, then: str = "") -> list[str]:
        chat = "".join(f"<|im_start|>{m['role']}\n{m['content']}{_END}\n" for m in messages)
        return list(self._tokenizer.encode(chat + then).tokens)

    def _first_line(self, token_ids: Iterator[int]) -> Iterator[str]:
        decoder = DecodeStream(skip_special_tokens=True)
        for token_id in token_ids:
            text, newline, _ = (decoder.step(self._tokenizer, token_id) or "").partition("\n")
            if text:
                yield text
            if newline:
                return


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _converted_model() -> Path:
    converted = cache_folder() / (MODEL.replace("/", "--") + "-int8")
    if converted.exists():
        return converted
    source = [fetch(MODEL, file) for file in _FILES][0].parent  # noqa: RUF015
    converted.parent.mkdir(parents=True, exist_ok=True)
    print(f"otelvoice: converting {MODEL} to int8 (first run only)", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=converted.parent) as scratch:
        output = Path(scratch, "model")
        # Convert in a subprocess, so that this memory is not counted as the agent's.
        converter = [sys.executable, "-m", "ctranslate2.converters.transformers"]
        options = ["--model", str(source), "--output_dir", str(output), "--quantization", "int8"]
        result = subprocess.run(converter + options, capture_output=True, text=True, check=False)
        if result.returncode:
            reason = result.stderr.strip().rpartition("\n")[2]
            raise UserError(f"converting {MODEL} failed: {reason}")
        if not converted.exists():
            output.rename(converted)
    return converted
