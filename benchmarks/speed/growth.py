"""Time and memory when the job is ten times as large."""

from benchmarks.common import Cost, measure_tweetcat, print_table
from benchmarks.speed.workers import drain
from benchmarks.speed.workload import CATEGORIES, MILLION, Workload
from tweetcat.storage import load_model

_POSTS = 100_000
_CATEGORIES = (100, 1000)


def measure_tenfold(workload: Workload) -> None:
    def classify(posts: int, categories: int) -> Cost:
        return measure_tweetcat(
            "classify", workload.get_posts_file(posts), "--model", workload.get_model("text", categories)
        )

    costs = {
        "`classify`, 100,000 to a million posts": [classify(posts, CATEGORIES) for posts in (_POSTS, MILLION)],
        "`train`, 100 to 1,000 categories": [workload.train("text", count) for count in _CATEGORIES],
        "`classify`, 100 to 1,000 categories": [classify(_POSTS, count) for count in _CATEGORIES],
        "Worker, `stream`, 100 to 1,000 categories": [
            drain(workload, "SQLite", workload.get_model("stream", count), _POSTS).cost for count in _CATEGORIES
        ],
    }
    category_count = min(
        len(load_model(workload.get_model(method, _CATEGORIES[1])).model.categories) for method in ("text", "stream")
    )
    _print_growth(f"Ten times the job (the larger models have {category_count:,} categories)", costs)


def measure_million_rows(workload: Workload) -> None:
    files = [workload.get_posts_file(posts, tagged=True) for posts in (_POSTS, MILLION)]
    costs = [
        measure_tweetcat("train", file, "--max-categories", CATEGORIES, "--out", workload.make_path()) for file in files
    ]
    _print_growth("Training on a million rows", {"`train`, 100,000 to a million hashtagged posts": costs})


def measure_million_labeled(workload: Workload) -> None:
    """The same posts with a column of labels, and five times the categories."""
    costs, rows = [], workload.scratch / "labeled.jsonl"
    for posts in (_POSTS, MILLION):
        measure_tweetcat(
            "dataset", workload.get_posts_file(posts, tagged=True), "--max-categories", _CATEGORIES[1], output_path=rows
        )
        costs.append(
            measure_tweetcat(
                "train", rows, "--label-column", "labels", "--method", "text", "--out", workload.make_path()
            )
        )
    _print_growth(
        "Training on a million labelled rows", {"`train`, 100,000 to a million rows, 1,000 categories": costs}
    )


def _print_growth(title: str, costs: dict[str, list[Cost]]) -> None:
    rows = [
        [
            work,
            f"{small.cpu_seconds:.1f}",
            f"{large.cpu_seconds:.1f}",
            f"{large.cpu_seconds / small.cpu_seconds:.1f}×",
            f"{small.peak_megabytes:,.0f}",
            f"{large.peak_megabytes:,.0f}",
        ]
        for work, (small, large) in costs.items()
    ]
    print_table(title, ["Work", "CPU seconds", "At ten times", "Growth", "Peak MB", "At ten times"], rows)
