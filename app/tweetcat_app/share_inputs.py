"""The options and the input that `shares` and `report` have in common: files with a model, or the home."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from tweetcat.errors import InsufficientDataError, ModelError, SettingsError
from tweetcat.io.files import ReadOptions, find_files
from tweetcat.io.files.flags import input_options, pop_read_options
from tweetcat.io.files.reading import is_stored
from tweetcat.runtime.allocator import raise_trim_threshold
from tweetcat.runtime.gc_tuning import raise_gc_threshold
from tweetcat.settings import load_settings
from tweetcat.settings.flags import combine_options, log_options
from tweetcat.trends.breakdown import Breakdown
from tweetcat_app.time_range import time_range_options

if TYPE_CHECKING:
    from tweetcat.control.feedback import CategoryIndex
    from tweetcat.log import Log
    from tweetcat.trends.report.findings import Findings
    from tweetcat.trends.shares import Share

share_options = combine_options(
    click.argument("paths", metavar="[FILE...]", nargs=-1),
    click.option("--model", metavar="DIR", help="A directory that `tweetcat train` wrote, to score the files with."),
    click.option(
        "--by",
        multiple=True,
        metavar="PERIOD|COLUMN",
        help="day, week, month (in UTC) or all, or the name of a column. May be repeated.  [default: week]",
    ),
    click.option("--category", multiple=True, metavar="NAME", help="Only this category. May be repeated."),
    time_range_options,
    input_options,
    log_options,
)


class FileInput:
    def __init__(
        self, paths: Sequence[str], options: ReadOptions, model: str, breakdown: Breakdown, typed_names: Sequence[str]
    ) -> None:
        from tweetcat.control.feedback import CategoryIndex
        from tweetcat.storage import load_model
        from tweetcat.trends.files import read_coded_sample, read_grouped_posts
        from tweetcat.trends.rows import GroupedPost, RowScorer

        self.files, stored = find_files(paths), load_model(model)
        options = replace(options, known_labels=tuple(stored.model.categories))
        coded_rows: list[GroupedPost] = []
        ignore_reviews = False
        if options.label_column:
            if not all(map(is_stored, self.files)):
                raise SettingsError("With --label-column the rows are read twice, so give a file and not a pipe.")
            coded_rows, ignore_reviews = read_coded_sample(self.files, options, breakdown)
        self._scorer, self._breakdown = RowScorer(stored, coded_rows), breakdown
        self._categories = _resolve_categories(typed_names, self._scorer.categories, CategoryIndex())
        self._batches = read_grouped_posts(self.files, options, breakdown, ignore_reviews)
        self.notes: list[str] = []

    def estimate_shares(self) -> list["Share"]:
        if not (shares := self._scorer.estimate_shares(self._batches, self._categories)):
            raise InsufficientDataError("There is no post in this period.")
        return shares

    def collect_findings(self) -> "Findings":
        from tweetcat.trends.report import collect_row_findings

        return collect_row_findings(self._scorer, self._batches, self._breakdown, self._categories)


class HomeInput:
    files = ()

    def __init__(self, log: "Log", breakdown: Breakdown, typed_names: Sequence[str]) -> None:
        from tweetcat.control.feedback import FeedbackStore
        from tweetcat.control.reports import is_keeping_untagged, read_reports
        from tweetcat.trends.active import ActiveScorer
        from tweetcat.trends.retained import load_active_models, read_retained_posts

        with FeedbackStore(log) as store:
            self._models, self._feedback = load_active_models(log), store.read()
        if not self._models:
            raise ModelError("There is no model yet. `tweetcat status` shows how far the warm-up has come.")
        self._known_categories = ActiveScorer(self._models, self._feedback.categories).categories
        self._categories = _resolve_categories(typed_names, self._known_categories, self._feedback.categories)
        self._batches, self._breakdown, self._reports = read_retained_posts(log), breakdown, read_reports(log)
        self.notes: list[str] = []
        if is_keeping_untagged(self._reports) is False:
            self.notes.append("These are shares of the posts that have a hashtag. --keep-untagged collects the others.")

    def estimate_shares(self) -> list["Share"]:
        from tweetcat.trends.active import estimate_active_shares

        categories = self._categories or self._known_categories
        shares = estimate_active_shares(self._models, self._batches, self._breakdown, self._feedback, categories)
        if not shares:
            raise InsufficientDataError("The home holds no labelled post that has a time in this period.")
        return shares

    def collect_findings(self) -> "Findings":
        from tweetcat.control.reports import sum_live_accuracy
        from tweetcat.trends.report import collect_active_findings

        inputs = self._models, self._batches, self._breakdown, self._feedback
        return collect_active_findings(*inputs, self._categories, self.notes, sum_live_accuracy(self._reports))


@contextmanager
def open_share_input(flags: dict[str, Any]) -> Iterator[FileInput | HomeInput]:
    """`flags` are those of `share_options`."""
    from tweetcat.log.existing import open_existing_log

    paths, model, typed_names = flags.pop("paths"), flags.pop("model"), flags.pop("category")
    breakdown = Breakdown.parse(flags.pop("by"), flags.pop("since"), flags.pop("until"))
    options = replace(pop_read_options(flags), keep_columns=())
    raise_trim_threshold()
    with raise_gc_threshold():
        if paths and model:
            yield FileInput(paths, options, model, breakdown, typed_names)
        elif paths or model or options != ReadOptions():
            raise click.UsageError("Give both FILE... and --model, or give no file, model or column to read the home.")
        else:
            with open_existing_log(load_settings(**flags)) as log:
                yield HomeInput(log, breakdown, typed_names)


def _resolve_categories(typed_names: Sequence[str], categories: Sequence[str], index: "CategoryIndex") -> list[str]:
    from tweetcat.trends.results import find_category

    names = {}
    for typed_name in typed_names:
        if not (name := find_category(typed_name, index, categories)) or name not in categories:
            raise SettingsError(f"The model has no category {typed_name!r}. `tweetcat shares --by all` lists them.")
        names[name] = True
    return list(names)
