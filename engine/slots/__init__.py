"""Runs a decoder for many sequences at once, in steps of fixed shapes that a GPU can replay.

A GPU computes a token of a small model faster than Python can ask for its thousands of operators.
A CUDA graph records those operators once and replays them as one, but only on tensors of the same
shapes at the same addresses. So the KV cache is one tensor with a slot for each sequence, a mask
hides what a slot does not hold, and each batch is padded to one of a few shapes.

- `runner.py` takes the sequences' new tokens, and returns what the model makes of them.
- `stack.py` is the decoder's layers, on the weights of a transformers model.
- `cache.py` gives each sequence a slot.
- `graphs.py` captures and replays, in the shapes that `shapes.py` fits each batch into.

The chat model, Qwen3-ASR and Qwen3-TTS all run on this. The last does so in a worker, so this
package imports only torch and numpy, and keeps to Python 3.10.
"""
