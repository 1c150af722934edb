"""The pipeline on the bundled sample, with a look at what it learned."""

import os
import shutil
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import msgspec

from tweetcat.control.feedback import FeedbackStore
from tweetcat.errors import TweetcatError
from tweetcat.log import Log, Topic, open_log
from tweetcat.records import LabeledPost
from tweetcat.runtime.terminal import format_table
from tweetcat.settings import Settings, load_settings
from tweetcat_app.running import Plan, run_pipeline
from tweetcat_collector.sample.categories import CATEGORIES

HOME = Path(".tweetcat-demo")
TOPIC_PREFIX = "tweetcat-demo"
_MAX_EXAMPLES = 8
_TEXT_WIDTH = 84


def run_demo(plan: Plan, flags: Mapping[str, Any]) -> None:
    # The user's settings are ignored: those meant for real posts, such as another language, would spoil the demo.
    defaults = {"home": HOME, "config": os.devnull, "topic_prefix": TOPIC_PREFIX, "source": "sample"}
    defaults |= {"keep_untagged": True, "encoder": "none"}  # The demo downloads nothing.
    demo_flags: dict[str, Any] = defaults | {key: value for key, value in flags.items() if value is not None}
    if flags["home"] is None:
        _clear_home()
    _define_categories(load_settings(**demo_flags))
    click.echo("Replaying the bundled sample. Its posts are model-written, so its figures prove nothing.", err=True)

    def show_results(log: Log, dashboard: str | None) -> None:
        click.echo(f"\n{_format_examples(log)}\n")
        if not demo_flags.get("kafka"):
            click.echo(f"See every record with: tweetcat tail --home {demo_flags['home']} --from-start --no-follow")
        if dashboard and sys.stdout.isatty():
            click.echo(f"Teach the named categories at {dashboard.rstrip('/')}/#/review, or add your own.")

    run_pipeline(plan, demo_flags, show_results)


def _define_categories(settings: Settings) -> None:
    """Store them as feedback, so that the dashboard can edit them, unless the home already has feedback."""
    with open_log(settings) as log, FeedbackStore(log) as store:
        if not store.read().revision:
            for name, definition in CATEGORIES.items():
                store.define_category(name, definition)


def _clear_home() -> None:
    """Delete the default home, so that every demo labels the whole sample."""
    if HOME.is_dir():
        with open_log(Settings(home=HOME)) as log:
            try:
                log.open_writer("trainer").close()
            except TweetcatError:
                raise TweetcatError(f"A demo is already running in {HOME}. Stop it, or give another --home.") from None
        shutil.rmtree(HOME)


def _format_examples(log: Log) -> str:
    """Return a table of the highest-scoring untagged post of a few categories, the named ones first."""
    untagged_posts = []
    with log.reader(Topic.LABELED) as reader:
        while reader.lag():
            for value in filter(None, reader.read(5_000, 0.5).values):
                post = msgspec.json.decode(value, type=LabeledPost)
                if post.model and not post.hashtags:
                    untagged_posts.append(post)
    labeled_posts = [post for post in untagged_posts if post.labels]
    best_rows: dict[str, tuple[str, str, str]] = {}
    pairs = [(label, post) for post in labeled_posts for label in post.labels]
    for label, post in sorted(pairs, key=lambda pair: (not pair[0].named, -pair[0].score)):
        name = f"{label.label} (named)" if label.named else label.label
        best_rows.setdefault(
            name, (name, f"{label.score:.2f}", textwrap.shorten(post.text, _TEXT_WIDTH, placeholder="…"))
        )
    rows = list(best_rows.values())[:_MAX_EXAMPLES]
    examples = format_table(("label", "score", "its surest post with no hashtag"), rows, numeric=range(1, 2))
    counts = f"{len(labeled_posts)} of the {len(untagged_posts)}"
    return f"{counts} posts with no hashtag got a label.\n\n{examples}"
