"""`tweetcat.evaluate_model`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tweetcat.evaluation.evaluation import Evaluation
from tweetcat.evaluation.studies import DEFAULT_FOLD_COUNT, DEFAULT_PRECISIONS, StudyInput, run_evaluation
from tweetcat.io.files import ReadOptions, find_files
from tweetcat.settings import load_settings
from tweetcat.storage import load_model


def evaluate_model(
    model: str | Path,
    paths: str | Path | Iterable[str | Path],
    *,
    optimize: str | None = None,
    sample: int | None = None,
    **read_options: Any,
) -> Evaluation:
    """Evaluate the model directory `model` on the labelled rows of `paths`, as `tweetcat evaluate --model` does.

    `optimize` is the F to report, by default the model's. `sample` limits the number of rows. `read_options` are the
    column flags, such as `label_column="code"`.
    """
    files = find_files([paths] if isinstance(paths, str | Path) else paths)
    stored, settings = load_model(model), load_settings(optimize=optimize)
    source = StudyInput(files, ReadOptions(**read_options), settings, sample).prepare_evaluation([stored])
    beta = (settings if optimize else source.settings).beta
    return run_evaluation(source, stored, DEFAULT_FOLD_COUNT, beta, DEFAULT_PRECISIONS)
