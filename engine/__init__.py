"""Sessions, duplex models and the speech stages. Knows nothing of sockets or wire names."""

import os

# ONNX Runtime reports to its makers unless this is set before it loads. Workers inherit it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
