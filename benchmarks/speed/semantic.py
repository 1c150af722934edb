"""The `compare_semantic` method beside sentence-transformers and SetFit, with eight examples a category."""

from statistics import median

import click

from benchmarks.accuracy.topic_sets import PER_CATEGORY, TORCH_PYTHON, LabeledSet, run_torch_peer
from benchmarks.common import measure_tweetcat, print_table, write_rows
from benchmarks.speed.workload import Workload
from tweetcat.storage import load_model

_HEADER = ["Set", "System", "Training CPU seconds", "Posts per CPU-second", "Macro-F1"]
_ROUND_COUNT = 3


def compare_semantic(workload: Workload) -> None:
    if not TORCH_PYTHON:
        raise click.ClickException("Set TORCH_PYTHON to a Python that has sentence-transformers and setfit.")
    rows = []
    for dataset in (LabeledSet(workload.data / "topics" / name) for name in ("tweet-topic", "policy")):
        train_rows = dataset.mask_labels(PER_CATEGORY, 0)
        for peer in "minilm", "setfit":
            metrics = run_torch_peer(dataset, train_rows, peer, workload.scratch)
            rate = len(dataset.test) / metrics["scoring"]
            rows.append(
                [
                    dataset.directory.name,
                    peer,
                    f"{metrics['training']:.1f}",
                    f"{rate:,.0f}",
                    f"{metrics['macro_f1']:.3f}",
                ]
            )
        rows += [[dataset.directory.name, *cells] for cells in _measure_tweetcat_rows(workload, dataset, train_rows)]
    print_table("Eight examples a category", _HEADER, rows)


def _measure_tweetcat_rows(workload: Workload, dataset: LabeledSet, train_rows: list) -> list[list[str]]:
    train_path = write_rows(workload.scratch / "few.jsonl", train_rows)
    test = write_rows(workload.scratch / "test.jsonl", dataset.test)
    objective, rows = ["--always-label"] if dataset.is_single_label else ["--optimize", "f1"], []
    for title, training, flags in (
        ("`semantic`", train_path, ["--method", "semantic"]),
        ("`--distill`", train_path, ["--distill"]),
        ("`text`, on all the labels", dataset.directory / "train.jsonl.gz", ["--method", "text"]),
    ):
        model = workload.make_path()
        cost = measure_tweetcat("train", training, "--label-column", "labels", *flags, *objective, "--out", model)
        rounds = [workload.run_module("benchmarks.speed.scorer", model, test)[1] for _ in range(_ROUND_COUNT)]
        rate = median(count / seconds for count, seconds, _ in rounds)
        macro_f1 = dataset.score_model(load_model(model))["macro_f1"]
        rows.append([title, f"{cost.cpu_seconds:.1f}", f"{rate:,.0f}", f"{macro_f1:.3f}"])
    return rows
