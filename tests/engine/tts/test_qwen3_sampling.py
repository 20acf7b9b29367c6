"""The talker's sampler, against transformers' own, for settings that a checkpoint may bring."""

import pytest
import torch
from transformers import TopKLogitsWarper, TopPLogitsWarper

from antiphon.engine.workers.programs.qwen3_talker import Sampling

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("top_k", "top_p"), [(50, 1.0), (5, 1.0), (20, 0.6), (0, 0.3)])
def test_the_talker_draws_what_transformers_would_from_the_same_seed(top_k, top_p):
    logits = torch.randn(200, 64, generator=torch.Generator().manual_seed(0))
    allowed = TopPLogitsWarper(top_p)(None, TopKLogitsWarper(top_k or 64)(None, logits / 0.9))
    expected = allowed.softmax(-1).multinomial(1, generator=torch.Generator().manual_seed(1))
    noise = torch.empty_like(logits).exponential_(generator=torch.Generator().manual_seed(1))
    assert Sampling(True, 0.9, top_k, top_p).draw(logits, noise).equal(expected[:, 0])
    assert Sampling(False, 0.9, top_k, top_p).draw(logits, noise).equal(logits.argmax(-1))
