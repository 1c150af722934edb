"""sentence-transformers and SetFit, which need PyTorch and so run under the interpreter that TORCH_PYTHON names.

usage: encoders.py minilm|setfit TRAIN.jsonl TEST.jsonl

It prints one JSON object: each test row's likeliest class, with "" for none, and the CPU seconds of both steps.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

Predictor = Callable[[list[str]], list[str]]


def fit_minilm(texts: list[str], classes: list[str]) -> Predictor:
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression

    encoder = SentenceTransformer(ENCODER, device="cpu")
    regression = LogisticRegression(C=10, class_weight="balanced", max_iter=1000).fit(encoder.encode(texts), classes)
    return lambda test_texts: regression.predict(encoder.encode(test_texts)).tolist()


def fit_setfit(texts: list[str], classes: list[str]) -> Predictor:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(ENCODER, device="cpu")
    with tempfile.TemporaryDirectory() as scratch:
        # The paper's 20 iterations. The default of all pairs would take several times as long on the larger sets.
        arguments = TrainingArguments(scratch, num_iterations=20, save_strategy="no", report_to="none")
        Trainer(model, arguments, train_dataset=Dataset.from_dict({"text": texts, "label": classes})).train()
    return lambda test_texts: list(map(str, model.predict(test_texts)))


def main(peer: str, train_file: str, test_file: str) -> None:
    import sentence_transformers  # noqa: F401  Its import is no part of the peer's time.
    import torch

    torch.set_num_threads(1)
    train, test = (
        [json.loads(line) for line in Path(path).read_bytes().splitlines()] for path in (train_file, test_file)
    )
    train = [row for row in train if row["labels"] is not None]
    started = time.process_time()
    with redirect_stdout(sys.stderr):
        fit = {"minilm": fit_minilm, "setfit": fit_setfit}[peer]
        predict = fit([row["text"] for row in train], [min(row["labels"], default="") for row in train])
        trained = time.process_time()
        classes = predict([row["text"] for row in test])
    print(json.dumps({"classes": classes, "training": trained - started, "scoring": time.process_time() - trained}))


if __name__ == "__main__":
    main(*sys.argv[1:])
