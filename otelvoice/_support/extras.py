"""Says how to install an extra. otelvoice is in no package index, so its name alone won't do."""

import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from urllib.parse import urlsplit

from otelvoice._support.errors import UserError

_NEED_TORCH = ("audio", "demo")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        pip = f"{shlex.quote(sys.executable)} -m pip install"
        # On Linux, pip's default build of torch comes with several GB of CUDA.
        brings_cuda = sys.platform == "linux" and extra in _NEED_TORCH and not find_spec("torch")
        advice = "With no GPU, install a CPU build of torch first. " if brings_cuda else ""
        raise UserError(
            f"this needs the {extra!r} extra ({error.name} is missing). {advice}"
            f"Run: {pip} {_requirement(extra)}"
        ) from None


def _requirement(extra: str) -> str:
    """What to give pip, to install the extra from the same place as this copy."""
    from importlib.metadata import PackageNotFoundError, distribution  # both are slow to import
    from urllib.request import url2pathname

    try:
        origin = json.loads(distribution("otelvoice").read_text("direct_url.json") or "{}")
    except PackageNotFoundError:
        origin = {}
    if "url" not in origin:
        return f"'.[{extra}]' (in a clone of otelvoice)"
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/")  # older pips demand a host
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif origin.get("dir_info", {}).get("editable"):
        return "-e " + shlex.quote(f"{url2pathname(urlsplit(url).path)}[{extra}]")
    return shlex.quote(f"otelvoice[{extra}] @ {url}")
