import json
import shutil
from pathlib import Path

import pytest

RELEASES = sorted(Path(__file__).parent.glob("*.zip"))


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.stem)
def stored(request, tmp_path_factory):
    """A copy of the files that a release wrote. snapshot.py made them: never edit them."""
    folder = tmp_path_factory.mktemp("release")
    shutil.unpack_archive(request.param, folder)
    return folder


@pytest.fixture(scope="module")
def offered(stored):
    return json.loads((stored / "interface.json").read_text())
