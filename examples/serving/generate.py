"""Answers a prompt with SmolLM2, a token at a time.

    pip install huggingface_hub 'tokenizers>=1'
    python generate.py model.onnx "Why is the sky blue?"

The model is an ONNX export of SmolLM2-135M-Instruct with a cache of keys and values: it takes
input_ids, attention_mask, position_ids and then the cache, and gives logits and then the new cache.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from itertools import islice

import isoform
import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
HEADS, HEAD_SIZE = 3, 64
END = "<|im_end|>"


def likeliest_tokens(model: isoform.Kernel, prompt: list[int]) -> Iterator[int]:
    names = [a.name for a in model.arguments if a.name.startswith("past")]
    cache = [np.zeros((1, HEADS, 0, HEAD_SIZE), np.float32)] * len(names)
    new, seen = prompt, 0
    while True:
        # Handing each result back is all it takes: only the cache's new rows are written.
        logits, *cache = model(
            input_ids=np.array([new]),
            attention_mask=np.ones((1, seen + len(new)), np.int64),
            position_ids=np.arange(seen, seen + len(new))[None],
            **dict(zip(names, cache, strict=True)),
        )
        seen += len(new)
        new = [int(logits[0, -1].argmax())]
        yield new[0]


def main() -> None:
    parser = argparse.ArgumentParser(description="Answers a prompt with SmolLM2.")
    parser.add_argument("model")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=200, help="the longest answer")
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    prompt = tokenizer.encode(f"<|im_start|>user\n{options.prompt}{END}\n<|im_start|>assistant\n")
    text, times = tokenizer.decode_stream(skip_special_tokens=True), []
    for token in islice(
        likeliest_tokens(isoform.compile(options.model), prompt.ids), options.tokens
    ):
        times.append(time.perf_counter())
        if token == tokenizer.token_to_id(END):
            break
        print(text.step(token) or "", end="", flush=True)
    if len(times) > 1:
        print(f"\n{1 / np.median(np.diff(times)):.0f} tokens a second", file=sys.stderr)


if __name__ == "__main__":
    main()
