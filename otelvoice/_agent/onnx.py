"""Opens ONNX models."""

from pathlib import Path

import onnxruntime


def open_session(model: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Turn off spinning, or idle threads take CPU time from the LLM.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Unpack quantised weights once, and not at every step of a decoder.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
