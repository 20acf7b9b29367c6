"""Writes Qwen3-TTS checkpoints with random weights. Runs in the worker's environment.

A tiny decoder still has the real depth, window and strides.
"""

import json
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from tokenizers.pre_tokenizers import ByteLevel
from transformers import EncodecFeatureExtractor, Qwen2Tokenizer

from benchmarks.gpu.random_qwen3 import decoder_sizes

_TINY = decoder_sizes(True, 0, 0, 0, 0)
_SPEAKER_ENCODER = {"enc_dim": 16, "enc_channels": [16, 16, 16, 16, 48]}


def make_codec(tiny: bool, codes: int, groups: int) -> Any:
    """Its encoder is always tiny, since only cloning uses that."""
    from qwen_tts.core import Qwen3TTSTokenizerV2Config, Qwen3TTSTokenizerV2Model

    books = {"codebook_size": codes, "codebook_dim": 16, "num_quantizers": groups}
    encoder = {"num_filters": 2, "vector_quantization_hidden_dimension": 16, "upsample_groups": 16}
    decoder = _TINY | {"num_hidden_layers": 8, "latent_dim": 16, "decoder_dim": 32}
    if not tiny:
        decoder = {"codebook_dim": 512, "hidden_size": 512, "intermediate_size": 1024}
        decoder["head_dim"] = 64
    config = Qwen3TTSTokenizerV2Config(
        encoder_config=_TINY | books | encoder,
        decoder_config=books | decoder,
        encoder_valid_num_quantizers=groups,
    )
    codec = Qwen3TTSTokenizerV2Model(config).eval()
    # As initialised the codebooks are zeros and attention adds next to nothing: any two ways of
    # decoding would agree.
    for name, weight in codec.state_dict().items():
        if name.endswith(("embedding_sum", "embed_sum")):
            weight.normal_()
        elif "layer_scale" in name or name.endswith("gamma"):
            weight.fill_(0.5)
        elif weight.ndim > 1:
            weight.normal_(std=0.8 * weight[0].numel() ** -0.5)
        elif name.endswith("bias"):
            weight.zero_()
    codec.decoder.decoder[-1].conv.weight.data *= 0.3
    return codec


def save_checkpoint(folder: Path, kind: str, codec: Any, tiny: bool, dtype: Any = None) -> None:
    """The 1.7B model, unless it is tiny."""
    from qwen_tts.core.models import Qwen3TTSConfig, Qwen3TTSForConditionalGeneration

    books = codec.decoder.config
    codes, groups = books.codebook_size, {"num_code_groups": books.num_quantizers}
    marks = "eos_token think nothink think_bos think_eos pad bos".split()
    speakers = {"vivian": codes + 16, "ryan": codes + 17} if kind == "custom_voice" else {}
    predictor = decoder_sizes(tiny, 1024, 3072, 5, 16) | groups | {"vocab_size": codes}
    if tiny:
        predictor["hidden_size"] = 8  # narrower than the talker, as the real one is
    sizes = decoder_sizes(tiny, 2048, 6144, 28, 16)
    rope = {"rope_type": "default", "mrope_section": [2, 1, 1] if tiny else [24, 20, 20]}
    talker = {
        "vocab_size": codes + 1024,
        "text_vocab_size": 280,
        "text_hidden_size": sizes["hidden_size"],
        "code_predictor_config": predictor,
        "rope_scaling": rope | {"interleaved": True},
        "spk_id": speakers,
        "spk_is_dialect": dict.fromkeys(speakers, False),
        "codec_language_id": {"english": codes + 26, "german": codes + 27},
        **{f"codec_{mark}_id": codes + 6 + at for at, mark in enumerate(marks)},
    }
    config = Qwen3TTSConfig(
        talker_config=sizes | groups | talker,
        speaker_encoder_config=_SPEAKER_ENCODER,
        tokenizer_type="qwen3_tts_tokenizer_12hz",
        tts_model_size="1b7",
        tts_model_type=kind,
        tts_pad_token_id=270,
        tts_bos_token_id=271,
        tts_eos_token_id=272,
    )
    model = Qwen3TTSForConditionalGeneration(config)
    # Large enough for the speaker, the language and the instructions to change the codes.
    for weight in model.talker.state_dict().values():
        if weight.ndim > 1:
            weight.normal_(std=1.2 * sizes["hidden_size"] ** -0.5)
    # The end gets a middling score in every frame, so that no clause is over at once.
    model.talker.codec_head.weight[config.talker_config.codec_eos_token_id] = 0
    folder.mkdir()
    save_file(model.to(dtype).state_dict(), folder / "model.safetensors")
    written = config.to_dict() | {"speaker_encoder_config": _SPEAKER_ENCODER}
    (folder / "config.json").write_text(json.dumps(written))
    (folder / "generation_config.json").write_text("{}")
    _save_tokenizer(folder)
    codec.save_pretrained(folder / "speech_tokenizer")
    EncodecFeatureExtractor(sampling_rate=24_000).save_pretrained(folder / "speech_tokenizer")


def _save_tokenizer(folder: Path) -> None:
    vocabulary = {byte: at for at, byte in enumerate(sorted(ByteLevel.alphabet()))}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    tokenizer = Qwen2Tokenizer(str(folder / "vocab.json"), str(folder / "merges.txt"))
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>", "assistant", "user"])
    tokenizer.save_pretrained(folder)
