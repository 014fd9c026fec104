import pytest

from otelvoice._server.dashboard.database import source


@pytest.fixture(autouse=True)
def patient_status(monkeypatch):
    monkeypatch.setattr(source, "STATUS_TIMEOUT_S", 600)
