"""Qwen3 and Qwen3-ASR with random weights, and tokenizers that need no download."""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import ByteLevel, Whitespace

_END = "<|im_end|>"
_CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_ASR_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role[0] }}\n"
    "{% for part in message.content %}{% if part.type == 'text' %}{{ part.text }}"
    "{% else %}<|audio_start|><|audio_pad|><|audio_end|>{% endif %}{% endfor %}<|im_end|>"
    "{% endfor %}"
)
_SPECIAL_ROOM = 8


def decoder_sizes(tiny: bool, width: int, mlp: int, layers: int, heads: int) -> dict[str, int]:
    """Every Qwen3 decoder has 8 key-value heads of 128."""
    names = "hidden_size intermediate_size num_hidden_layers num_attention_heads".split()
    sizes = (16, 32, 1, 2, 2, 8) if tiny else (width, mlp, layers, heads, 8, 128)
    return dict(zip([*names, "num_key_value_heads", "head_dim"], sizes, strict=True))


def chat_model(tiny: bool, like: str | None, device: str, dtype: torch.dtype) -> Any:
    """Qwen3-4B, or a model with the sizes of `like`."""
    config = transformers.Qwen3Config(
        **decoder_sizes(tiny, 2560, 9728, 36, 32),
        vocab_size=5000 if tiny else 151_936,
        tie_word_embeddings=True,
    )
    config = transformers.AutoConfig.from_pretrained(like) if like else config
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    return _writing_only_words(model)


def chat_template(model: Any) -> Any:
    from antiphon.engine.llm.embedded.template import ChatTemplate

    # A word is a token, and any real word is the same unknown one.
    words = {f"w{number}": number for number in range(model.config.vocab_size - _SPECIAL_ROOM)}
    tokenizer = Tokenizer(WordLevel(words, unk_token="w0"))
    tokenizer.pre_tokenizer = Whitespace()
    tokenizer.add_special_tokens(["<|im_start|>", _END])
    with tempfile.TemporaryDirectory() as name:
        tokenizer.save(f"{name}/tokenizer.json")
        config = {"eos_token": _END, "chat_template": _CHAT_TEMPLATE}
        Path(name, "tokenizer_config.json").write_text(json.dumps(config))
        return ChatTemplate(Path(name))


def asr_processor(vocabulary: int = 0) -> Any:
    """Text is read as bytes. The rest of the vocabulary is made-up words, for a model to write."""
    tokens = sorted(ByteLevel.alphabet())
    tokens += [f"Ġw{number}" for number in range(len(tokens), vocabulary - _SPECIAL_ROOM)]
    marks = {"token": "pad", "bos_token": "start", "eos_token": "end"}
    tokenizer = transformers.Qwen2Tokenizer(
        vocab={token: at for at, token in enumerate(tokens)},
        merges=[],
        extra_special_tokens={f"audio_{name}": f"<|audio_{mark}|>" for name, mark in marks.items()},
    )
    tokenizer.add_tokens(["<|im_start|>", _END], special_tokens=True)
    tokenizer.add_tokens(["<asr_text>"])
    features = transformers.Qwen3ASRFeatureExtractor()
    return transformers.Qwen3ASRProcessor(features, tokenizer, _ASR_TEMPLATE)


def asr_model(tiny: bool, device: str, dtype: torch.dtype) -> tuple[Any, Any]:
    """Qwen3-ASR 0.6B, and its processor."""
    text = decoder_sizes(tiny, 1024, 3072, 28, 16) | {"vocab_size": 5000 if tiny else 151_936}
    names = "d_model encoder_ffn_dim encoder_layers encoder_attention_heads downsample_hidden_size"
    sizes = (16, 32, 1, 2, 4) if tiny else (896, 3584, 18, 14, 480)
    audio = dict(zip(names.split(), sizes, strict=True)) | {"output_dim": text["hidden_size"]}
    processor = asr_processor(text["vocab_size"])
    end, audio_token = processor.tokenizer.convert_tokens_to_ids([_END, "<|audio_pad|>"])
    config = transformers.Qwen3ASRConfig(
        audio_config=audio | {"model_type": "qwen3_asr_encoder"},
        text_config=text | {"model_type": "qwen3"},
        audio_token_id=audio_token,
        eos_token_id=end,
        pad_token_id=end,
    )
    with torch.device(device):
        model = transformers.Qwen3ASRForConditionalGeneration._from_config(config, dtype=dtype)
    return _writing_only_words(model), processor


def _writing_only_words(model: Any) -> Any:
    """Gives bytes and the end a middling score, so that a reply runs on at one word a token."""
    head = model.lm_head.weight.data
    head[:256] *= 0.01
    head[-_SPECIAL_ROOM:] *= 0.01
    return model.eval()
