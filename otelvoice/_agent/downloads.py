"""Model files, fetched once into the user's cache."""

import logging
import os
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from otelvoice._support.errors import UserError


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "otelvoice")


def fetch(repository: str, file: str) -> Path:
    """A cached file is used without asking the hub, so that a warm run needs no network."""
    cached = try_to_load_from_cache(repository, file)
    if isinstance(cached, str):
        return Path(cached)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # a line for each retry
    try:
        return Path(hf_hub_download(repository, file))
    except Exception as error:  # its type depends on the hub's version and HTTP library
        reason = getattr(error, "strerror", None) or type(error.__cause__ or error).__name__
        raise UserError(
            f"the model file {file} of {repository} is missing, and downloading it from "
            f"huggingface.co failed ({reason}). The demo needs the network once, for about 500 MB"
        ) from error
