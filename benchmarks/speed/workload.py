"""The posts, models and broker that the parts share, each made when it is first needed."""

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import count, islice
from pathlib import Path
from string import ascii_lowercase
from typing import Any
from uuid import uuid4

import click
import msgspec

from benchmarks.common import Cost, Row, find_month_files, log_progress, measure_process, measure_tweetcat, read_rows
from benchmarks.peers import fast_text
from benchmarks.peers.cleaning import extract_hashtags
from tests.kafka.broker import Broker, find_missing_program
from tweetcat.settings import Settings
from tweetcat_collector.sample import SAMPLE

CATEGORIES = 200
MILLION = 1_000_000
BACK_ENDS = ("SQLite", "Kafka")
_WORD = re.compile(r"[^\W\d_]+")
_SUFFIX_PLACEHOLDER = "\0"


class Workload:
    """Models learn from five months, and are timed on the seven that follow."""

    def __init__(self, data: Path, scratch: Path, cache_directory: Path, exit_stack: ExitStack) -> None:
        self.data, self.scratch, self._cache_directory, self._exit_stack = data, scratch, cache_directory, exit_stack
        cache_directory.mkdir(parents=True, exist_ok=True)
        self.train_files = find_month_files(data, "2021-05", "2021-09")
        self.test_files = find_month_files(data, "2021-10", "2022-04")

    def compile_kernels(self) -> None:
        """Numba compiles once for each installation, which is no part of any figure."""
        for method in ("text", "stream"):
            measure_tweetcat("train", SAMPLE, "--method", method, "--out", self.scratch / "small")
            measure_tweetcat("classify", SAMPLE, "--model", self.scratch / "small")

    @cached_property
    def unseen_rows(self) -> list[Row]:
        return read_rows(*self.test_files)

    @cached_property
    def _templates(self) -> list[Row]:
        known = {word for row in read_rows(*self.train_files) for word in _WORD.findall(row["text"].lower())}

        def mark_word(word: re.Match[str]) -> str:
            return word[0] if word[0].lower() in known else word[0] + _SUFFIX_PLACEHOLDER

        return [
            row | {"text": f"{_SUFFIX_PLACEHOLDER} {_WORD.sub(mark_word, row['text'])}"} for row in self.unseen_rows
        ]

    def iter_posts(self, tagged: bool = False) -> Iterator[Row]:
        """Yield the unseen posts, and then endless variations of them.

        Each time, every word and tag that the training months lack gets a new suffix, so it is in no cache. The
        ids and half of the authors are new too, and one added word keeps any post from being a copy.
        """
        mask = [not tagged or (row["lang"] == "en" and bool(extract_hashtags(row["text"]))) for row in self.unseen_rows]
        yield from (row for row, keep in zip(self.unseen_rows, mask, strict=True) if keep)
        templates = [row for row, keep in zip(self._templates, mask, strict=True) if keep]
        for repetition in count(1):
            suffix = "q" + "".join(ascii_lowercase[int(digit)] for digit in str(repetition))
            for row in templates:
                author = row["author_id"] + str(repetition) * (row["author_id"][-1] in "13579")
                text = row["text"].replace(_SUFFIX_PLACEHOLDER, suffix)
                yield row | {"id": f"{repetition}{row['id']}", "text": text, "author_id": author}

    def get_posts_file(self, posts: int, tagged: bool = False) -> Path:
        path = self._cache_directory / f"{posts}{'-tagged' * tagged}.jsonl"
        if not path.exists():
            with path.open("wb") as file:
                file.writelines(msgspec.json.encode(row) + b"\n" for row in islice(self.iter_posts(tagged), posts))
        return path

    def get_model(self, method: str, categories: int = CATEGORIES) -> Path:
        path = self._cache_directory / f"{method}-{categories}"
        if not path.exists():
            self.train(method, categories)
        return path

    def train(self, method: str, categories: int) -> Cost:
        log_progress(f"Training {method} with {categories:,} categories")
        flags = "--method", method, "--max-categories", categories
        return measure_tweetcat(
            "train", *self.train_files, *flags, "--out", self._cache_directory / f"{method}-{categories}"
        )

    @cached_property
    def fasttext(self) -> Path:
        """The peer's model, of the same posts and categories."""
        path, dataset = self._cache_directory / "fasttext.bin", self.scratch / "dataset.jsonl"
        if not path.exists():
            log_progress("Training fastText")
            measure_tweetcat(
                "dataset", *self.train_files, "--variant", "rmht", "--max-categories", CATEGORIES, output_path=dataset
            )
            rows = read_rows(dataset)
            fast_text.train([row["text"] for row in rows], [row["labels"] for row in rows]).save_model(str(path))
        return path

    @cached_property
    def broker(self) -> str:
        if program := find_missing_program():
            raise click.ClickException(f"Kafka needs {program}.")
        return self._exit_stack.enter_context(Broker(self.make_path())).address

    def make_path(self) -> Path:
        return self.scratch / uuid4().hex

    def configure_log(self, back_end: str, **overrides: Any) -> tuple[Settings, tuple[str, Path]]:
        """Return the settings of an empty log, and the flags that give them to a command."""
        home = self.make_path()
        values = {"home": home, "topic_prefix": home.name} | ({"kafka": self.broker} if back_end == "Kafka" else {})
        config = home.with_suffix(".toml")
        config.write_bytes(
            b"".join(
                b"%b = %b\n" % (key.encode(), msgspec.json.encode(value, enc_hook=str))
                for key, value in (values | overrides).items()
            )
        )
        return Settings(**values, **overrides), ("--config", config)

    def run_module(self, module: str, *arguments: Any) -> tuple[Cost, list[float]]:
        """Return a module's cost as a process, and the numbers that it prints."""
        output_path = self.scratch / "printed"
        cost = measure_process(sys.executable, "-m", module, *arguments, output_path=output_path)
        return cost, [float(number) for number in output_path.read_text().split()]
