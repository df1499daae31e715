"""Ranks sentences by how close they are in meaning to the first, with MiniLM.

pip install huggingface_hub 'tokenizers>=1'
python embed.py "How do I bake bread?" "Knead the dough and let it rise." "The train is late."
"""

import sys

import isoform
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer, Truncation

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


class Embedder:
    def __init__(self) -> None:
        self.tokenizer = Tokenizer.from_file(
            hf_hub_download(REPOSITORY, "tokenizer.json")
        ).compile()
        self.model = isoform.compile(hf_hub_download(REPOSITORY, "onnx/model.onnx"))

    def __call__(self, sentences: list[str]) -> NDArray[np.float64]:
        """A unit vector for each. One kernel serves batches of any such size and length."""
        encoded = self.tokenizer.encode_batch(
            sentences, padding=Padding(), truncation=Truncation(512)
        )
        mask = np.array([e.attention_mask for e in encoded])
        tokens = self.model(
            input_ids=np.array([e.ids for e in encoded]),
            attention_mask=mask,
            token_type_ids=np.zeros_like(mask),
        )
        sums = (tokens * mask[..., None]).sum(1)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    first, *others = Embedder()(sys.argv[1:])
    for closeness, sentence in sorted(zip(others @ first, sys.argv[2:], strict=True), reverse=True):
        print(f"{closeness:5.2f}  {sentence}")
