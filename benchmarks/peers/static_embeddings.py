"""model2vec's `encode` and a matrix product, under the interpreter that MODEL2VEC_PYTHON names.

usage: static_embeddings.py TEXTS.json CATEGORY_COUNT

It prints the CPU seconds of two passes. model2vec needs an older `tokenizers`, and so its own environment.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from model2vec import StaticModel


def main(texts_path: str, category_count: str) -> None:
    texts = json.loads(Path(texts_path).read_bytes())
    model = StaticModel.from_pretrained("minishlab/potion-base-8M", force_download=False)
    weights = np.ones((model.encode(["start"]).shape[1], int(category_count)), np.float32)
    for _ in range(2):
        start = time.process_time()
        # Worker processes would not count towards this process's CPU time.
        model.encode(texts, use_multiprocessing=False) @ weights
        print(time.process_time() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
