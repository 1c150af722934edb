"""When the collector keeps posts that have no hashtag."""

from dataclasses import replace

import pytest

from tweetcat.control.feedback import FeedbackStore
from tweetcat.log import open_log
from tweetcat.settings import Settings
from tweetcat.settings.categories import Definition
from tweetcat_collector.untagged import UntaggedPolicy

TABLE = {"weather": Definition()}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, False),
        ({"categories": {"sports": ["golf"]}}, False),
        ({"categories": TABLE}, True),
        ({"categories": TABLE, "source": "bluesky"}, True),
        ({"categories": TABLE, "keep_untagged": False}, False),
        ({"categories": TABLE, "source": "x"}, False),
        ({"keep_untagged": True, "source": "x"}, True),
    ],
)
def test_the_settings_decide_whether_untagged_posts_are_kept(tmp_path, values, expected):
    settings = Settings(home=tmp_path, **values)
    with open_log(settings) as log:
        assert UntaggedPolicy(log, settings).resolve_settings().keep_untagged is expected


def test_a_category_from_the_dashboard_keeps_untagged_posts_except_on_x(tmp_path):
    settings = Settings(home=tmp_path)
    with open_log(settings) as log, FeedbackStore(log) as feedback:
        policies = [UntaggedPolicy(log, replace(settings, source=source)) for source in ("bluesky", "x")]
        assert [policy.resolve_settings().keep_untagged for policy in policies] == [False, False]
        feedback.define_category("weather", Definition())
        assert [policy.resolve_settings().keep_untagged for policy in policies] == [True, False]
