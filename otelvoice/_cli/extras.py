"""Says how to install an extra. otelvoice is in no package index, so its name alone won't do."""

import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, distribution

from otelvoice._model.errors import UserError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        pip = f"{shlex.quote(sys.executable)} -m pip install"
        raise UserError(
            f"this needs the {extra!r} extra ({error.name} is missing). Run: {_cpu_torch(pip)}"
            f"{pip} {_requirement(extra)}"
        ) from None


def _cpu_torch(pip: str) -> str:
    if sys.platform != "linux":  # only there is the default build a CUDA one, of several GB
        return ""
    return f"{pip} torch==2.13.0 --extra-index-url https://download.pytorch.org/whl/cpu && "


def _requirement(extra: str) -> str:
    """The extra, from wherever this copy was installed from."""
    try:
        origin = json.loads(distribution("otelvoice").read_text("direct_url.json") or "{}")
    except PackageNotFoundError:
        origin = {}
    if "url" not in origin:
        return f"'.[{extra}]' (in a clone of otelvoice)"
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    editable = "-e " if origin.get("dir_info", {}).get("editable") else ""
    return editable + shlex.quote(f"otelvoice[{extra}] @ {url}")
