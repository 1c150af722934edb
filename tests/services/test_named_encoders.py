"""Quick fits, refinements and stored vectors."""

import dataclasses

import msgspec
import pytest

from tests.semantic.encoder_files import write_static_model
from tests.services.feed import append_records, make_feed, on_sqlite, read_records
from tests.services.pipeline import ManualExecutor
from tests.services.test_named import KITCHEN, KITCHEN_ONLY, compute_accuracy, count_named_models, strip_hashtags
from tests.support import FakeClock, require_encoder
from tweetcat.control.feedback import FeedbackStore, Verdict
from tweetcat.log import Topic
from tweetcat.settings import Settings
from tweetcat.settings.categories import Definition
from tweetcat.training.named_strategy import NamedStrategy
from tweetcat.training.scheduler import Trigger

POSTS = strip_hashtags(make_feed(150))


@pytest.fixture
def embedded_texts(monkeypatch):
    """The texts of `POSTS` that the default transformer embeds, in order."""
    encoder, texts, post_texts = require_encoder(), [], {post.text for post in POSTS}
    embed = encoder.embed

    def record_and_embed(batch, *arguments, **options):
        texts.extend(text for text in batch if text in post_texts)
        return embed(batch, *arguments, **options)

    monkeypatch.setattr(encoder, "embed", record_and_embed)
    return texts


def get_version_state(pipeline):
    version = pipeline.get_named_version()
    return version.name, version.facts["provisional"]


@on_sqlite
@pytest.mark.parametrize("restarts", [False, True])
def test_a_model_fitted_without_its_encoder_is_replaced_once_that_is_available(pipeline, tmp_path, caplog, restarts):
    overrides = KITCHEN_ONLY | {"encoder": str(tmp_path / "encoder")}
    pipeline.start_trainer(**overrides)
    for _ in range(3):
        pipeline.run_steps()
        pipeline.clock.advance(45)
    pipeline.run_steps()
    assert get_version_state(pipeline) == ("n000001", True)
    assert pipeline.get_metric("trainer", "encoder_missing") == 1
    assert caplog.text.count("until it is available") == 1
    write_static_model(tmp_path / "encoder")
    pipeline.run_steps()
    assert get_version_state(pipeline) == ("n000001", True), "the backoff has grown to 120 s"
    if restarts:
        pipeline.stop_service("trainer")
        pipeline.start_trainer(**overrides)
    else:
        pipeline.clock.advance(120)
    pipeline.run_steps()
    assert get_version_state(pipeline) == ("n000002", False)
    assert pipeline.get_named_version().facts["taught_by"] == overrides["encoder"]
    assert pipeline.get_metric("trainer", "encoder_missing") == 0


@on_sqlite
def test_a_model_that_release_0_2_0_fitted_without_its_encoder_is_refined(pipeline):
    pipeline.start_trainer(**KITCHEN_ONLY)
    version = pipeline.run_until(pipeline.get_named_version)
    facts = {key: value for key, value in version.facts.items() if key not in ("provisional", "lacks_vectors")}
    for encoder, expected in ((None, Trigger.REFINEMENT), ("none", None)):
        strategy = NamedStrategy(Settings(encoder=encoder, **KITCHEN_ONLY), FakeClock())
        strategy.resume(msgspec.structs.replace(version, facts=facts | {"encoder": encoder}))
        assert strategy.get_trigger(on_backlog=False) == expected


@on_sqlite
@pytest.mark.parametrize("language", ["en,es", "all"])
def test_the_pipeline_learns_several_languages(pipeline, log, language):
    pipeline.settings = dataclasses.replace(pipeline.settings, language=language)
    pipeline.append_posts(make_feed(230), is_backlog=True)
    pipeline.start_trainer(categories={"kitchen": KITCHEN})
    pipeline.start_worker()
    pipeline.run_until_idle()
    assert [record["model"] for record in read_records(log)[200:]] == ["000001"] * 30
    assert compute_accuracy(read_records(log), "kitchen", "baking") > 0.9


@pytest.mark.encoder
@on_sqlite
def test_feedback_gets_a_quick_model_and_no_post_is_embedded_twice(pipeline, log, embedded_texts):
    append_records(log, Topic.LABELED, POSTS)
    pipeline.start_trainer(encoder=None)
    pipeline.run_until_idle()
    with FeedbackStore(log) as feedback:
        feedback.define_category("kitchen", KITCHEN)
        pipeline.run_steps(1)
        assert (get_version_state(pipeline), embedded_texts) == (("n000001", True), [])
        pipeline.run_steps()
        assert (get_version_state(pipeline), len(embedded_texts)) == (("n000002", False), 150)
        encoder_names = pipeline.get_named_version().facts["taught_by"]
        feedback.add([Verdict(POSTS[0], {"kitchen": False})])
        pipeline.run_steps()
        assert get_version_state(pipeline) == ("n000003", False)
        assert pipeline.get_named_version().facts["taught_by"] == encoder_names
        pipeline.stop_service("trainer")
        feedback.define_category("weather", Definition())
        pipeline.start_trainer(encoder=None)
        pipeline.run_steps()
    assert pipeline.get_named_version().facts["taught_by"] == encoder_names
    assert len(embedded_texts) == pipeline.get_metric("trainer", "embedded_posts") == 150


@pytest.mark.encoder
@on_sqlite
def test_a_verdict_preempts_a_refinement_whose_vectors_are_kept(pipeline, log, embedded_texts, monkeypatch):
    encoder, executor = require_encoder(), ManualExecutor()
    append_records(log, Topic.LABELED, POSTS)
    pipeline.start_trainer(executor, encoder=None, **KITCHEN_ONLY)
    pipeline.run_steps()
    executor.run_task()
    pipeline.run_until(lambda: executor.tasks)
    embed = encoder.embed

    def embed_then_judge(batch, *arguments, **options):
        vectors = embed(batch, *arguments, **options)
        if embedded_texts and not executor.tasks:
            with FeedbackStore(log) as feedback:
                feedback.add([Verdict(POSTS[0], {"kitchen": False})])
            pipeline.run_steps(1)
        return vectors

    with monkeypatch.context() as patch:
        patch.setattr(encoder, "embed", embed_then_judge)
        executor.run_task()
    assert 0 < len(embedded_texts) < 150
    for expected in (("n000002", True), ("n000003", False)):
        pipeline.run_until(lambda: executor.tasks)
        executor.run_task()
        pipeline.run_steps()
        assert (get_version_state(pipeline), pipeline.get_named_version().facts["verdicts"]) == (expected, 1)
    assert len(embedded_texts) == 150


@pytest.mark.encoder
@on_sqlite
def test_a_backlog_gets_only_the_refined_model(pipeline, log, embedded_texts):
    pipeline.append_posts(POSTS, is_backlog=True)
    pipeline.start_trainer(encoder=None, categories={"bad weather": Definition()})
    pipeline.start_worker()
    pipeline.run_until_idle()
    name, is_provisional = get_version_state(pipeline)
    assert (count_named_models(log), is_provisional, len(embedded_texts)) == ({name: 150}, False, 150)
    assert compute_accuracy(read_records(log), "bad weather", "storm") > 0.9
