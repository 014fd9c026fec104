from importlib.util import find_spec

from support.programs import require, run_app


def test_instrumenting_loads_no_framework_and_can_be_undone(tmp_path):
    require(find_spec("livekit"), "livekit")
    out, errors = run_app(
        tmp_path,
        """
        import sys
        from otelvoice._instrument.frameworks import LiveKitInstrumentor
        otelvoice.instrument("run")
        print([name for name in ("livekit.agents", "pipecat", "numpy") if name in sys.modules])
        from livekit.agents import AgentSession
        print(hasattr(AgentSession.start, "__wrapped__"))
        LiveKitInstrumentor().uninstrument()
        print(hasattr(AgentSession.start, "__wrapped__"))
        """,
    )
    assert (out.split(), errors) == (["[]", "True", "False"], "")


def test_recording_with_no_folder_says_so(tmp_path):
    _, errors = run_app(tmp_path, "otelvoice.instrument(record=True)")
    assert "record=True needs a folder" in errors
