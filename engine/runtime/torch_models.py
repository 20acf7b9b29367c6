"""What the back ends that run transformers models in this process have in common."""

import inspect
from pathlib import Path
from typing import Any

import torch
import transformers

from antiphon.engine.errors import SetupError
from antiphon.engine.runtime.gpu import torch_advice


def load_model(model_class: Any, folder: Path, device: str, threads: int) -> Any:
    if device == "cuda" and not torch.cuda.is_available():
        raise SetupError(
            f"torch {torch.__version__} cannot use the GPU; {torch_advice()}, or use --device cpu"
        )
    torch.set_num_threads(threads)
    transformers.logging.disable_progress_bar()
    dtype = torch.float32
    if device == "cuda":
        # On Hopper cards torch prefers cuDNN's attention, which plans anew for every length.
        torch.backends.cuda.enable_cudnn_sdp(False)
        native_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        dtype = torch.bfloat16 if native_bf16 else torch.float16
    try:
        model, report = model_class.from_pretrained(
            folder, dtype=dtype, trust_remote_code=False, output_loading_info=True
        )
        model = model.to(device).eval()
    except (torch.OutOfMemoryError, MemoryError) as error:
        raise SetupError(
            f"{folder} does not fit in {device} memory; free some, or choose a smaller model"
        ) from error
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(f"cannot load the model in {folder}: {cause}") from error
    # transformers would fill the gaps with random numbers, and only warn.
    if missing := sorted(report["missing_keys"]):
        raise SetupError(f"{folder} lacks {len(missing)} of its weights, such as {missing[0]}")
    return model


class Stepper:
    """Reads tokens on top of a cache, under whichever name this transformers gives the cache."""

    def __init__(self, model: Any) -> None:
        self.model = model
        accepted = inspect.signature(model.forward).parameters
        names = [name for name in ("cache", "cache_params") if name in accepted]
        self.cache_name = names[0] if names else "past_key_values"
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in accepted else {}

    def read(self, tokens: list[int], cache: Any) -> tuple[Any, Any]:
        """The logits after the last token, and the cache that now holds the tokens."""
        with torch.inference_mode():
            output = self.model(
                input_ids=torch.tensor([tokens], device=self.model.device),
                use_cache=True,
                **{self.cache_name: cache},
                **self._options,
            )
            return output.logits[0, -1].float(), getattr(output, self.cache_name)
