"""Where Pipecat keeps Smart Turn, and what its own analyzer makes of each recording."""

import json
import sys
from importlib.resources import files

import numpy as np
from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3

model = str(files("pipecat.audio.turn.smart_turn.data") / "smart-turn-v3.2-cpu.onnx")
analyzer = LocalSmartTurnAnalyzerV3(smart_turn_model_path=model)
clips = [np.fromfile(path, "<i2").astype("f") / 32768 for path in sys.argv[1:]]
probabilities = [analyzer._predict_endpoint(clip)["probability"] for clip in clips]
print(json.dumps({"model": model, "probabilities": probabilities}))
