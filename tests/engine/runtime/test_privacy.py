import os
import subprocess
import sys

WATCH = """
import os, sys
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)
sys.addaudithook(watch)
import antiphon.realtime.server
import onnxruntime
"""


def test_telemetry_is_off_before_onnx_runtime_loads():
    variables = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    output = subprocess.check_output([sys.executable, "-c", WATCH], env=variables, text=True)
    assert output.strip() == "1"
