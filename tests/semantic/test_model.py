import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models.test_safety import load_modified
from tests.semantic.sentences import THINGS, UNSEEN, generate_sentences, make_posts
from tweetcat import ShortTextClassifier
from tweetcat.errors import EncoderError, InsufficientDataError, ModelError
from tweetcat.models import Examples, FitOptions, fit_model
from tweetcat.models.encoders.download import DEFAULT_ENCODER, find_encoder
from tweetcat.models.encoders.transformer import load_encoder
from tweetcat.models.semantic import supervision
from tweetcat.models.semantic.regression import _apply_kernel, _solve
from tweetcat.records import Post
from tweetcat.settings.categories import Definition

pytestmark = [pytest.mark.xdist_group("semantic"), pytest.mark.encoder, pytest.mark.usefixtures("encoder")]
TEXTS, NAMES = generate_sentences()
NAMED = Examples([], [], unlabeled=make_posts(TEXTS), definitions=dict.fromkeys(THINGS, Definition()))


@pytest.fixture(scope="module")
def model(encoder):
    return fit_model("semantic", Examples(make_posts(TEXTS), [[name] for name in NAMES]), FitOptions())


def predict_labels(model, texts):
    return model.predict(make_posts(texts)).to_label_lists()


def measure_accuracy(model):
    return np.mean([labels == [name] for labels, name in zip(predict_labels(model, TEXTS), NAMES, strict=True)])


@pytest.mark.parametrize("distill", [False, True])
def test_names_alone_are_enough_even_for_words_that_the_pool_lacks(distill):
    model = fit_model("semantic", NAMED, FitOptions(always_label=True, distill=distill))
    assert model.method == ("text" if distill else "semantic")
    assert measure_accuracy(model) > 0.9
    assert predict_labels(model, UNSEEN.values()) == [[name] for name in UNSEEN]


def test_a_description_gives_meaning_to_a_name_that_has_none():
    codes = dict(zip(THINGS, "ABCD", strict=True))
    model = ShortTextClassifier("semantic", descriptions={codes[name]: name for name in THINGS}, always_label=True)
    assert model.fit(TEXTS).score(TEXTS, [[codes[name]] for name in NAMES]) > 0.85


def test_subjects_that_nobody_named_get_no_label():
    named = Examples(
        [], [], unlabeled=make_posts(TEXTS), definitions={"cooking": Definition(), "weather": Definition()}
    )
    predicted = predict_labels(fit_model("semantic", named, FitOptions()), TEXTS)
    expected = [[name] if name in named.definitions else [] for name in NAMES]
    assert (
        np.mean([actual == expected_labels for actual, expected_labels in zip(predicted, expected, strict=True)]) > 0.85
    )


def test_one_telling_term_in_a_long_post_is_enough_for_a_student():
    named = Examples([], [], unlabeled=make_posts(TEXTS), definitions={"weather": Definition("Rain, storms and snow")})
    aside = "My sister keeps talking about the bank loan and our goalkeeper, and all morning it has been {}"
    model = fit_model("semantic", named, FitOptions(distill=True, beta=1))
    assert predict_labels(model, [aside.format("heavy rain"), aside.format("pancakes")]) == [["weather"], []]


def test_verdicts_overrule_the_name():
    verdicts = [
        (post, {"cooking": "oven" not in post.text}) for post in make_posts(TEXTS) if NAMES[int(post.id)] == "cooking"
    ]
    examples = Examples([], [], unlabeled=make_posts(TEXTS[:200]), definitions=NAMED.definitions, verdicts=verdicts)
    model = fit_model("semantic", examples, FitOptions(distill=True))
    assert ["cooking" in labels for labels in predict_labels(model, ["about the oven", "about risotto"])] == [
        False,
        True,
    ]


def test_keywords_and_hashtags_teach_a_student_that_has_no_encoder():
    tagged = [
        Post(id="", text=text, hashtags=("wx",) * (name == "weather" and len(text) % 3 > 0))
        for text, name in zip(TEXTS, NAMES, strict=True)
    ]
    definitions = {"weather": Definition(hashtags=("#WX",)), "food": Definition(keywords=("Risotto", "garlic soup"))}
    options = FitOptions(distill=True, encoder="none")
    model = fit_model("semantic", Examples([], [], unlabeled=tagged, definitions=definitions), options)
    assert predict_labels(model, ["risotto again", "the blizzard", "bond yields"]) == [["food"], ["weather"], []]


def test_a_text_far_from_all_training_text_gets_no_label(model):
    unfamiliar_texts = ["Quantum chromodynamics on a lattice", "https://t.co/abc", "", "@someone"]
    assert predict_labels(model, ["Still thinking about pancakes", *unfamiliar_texts]) == [["cooking"], [], [], [], []]


def test_explanations_name_words_that_only_the_encoder_knows(model):
    assert model.explain(make_posts(["We had those dumplings"])[0], "cooking")[0].value == "dumplings"


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.sampled_from(TEXTS) | st.text(max_size=30) | st.just("\ud800 rain " * 900), max_size=12))
def test_a_post_scores_the_same_in_any_batch(model, texts):
    together = model.predict_probabilities(make_posts(texts))
    assert together.shape == (len(texts), 4)
    for text, scores in zip(texts, together, strict=True):
        assert model.predict_probabilities(make_posts([text]))[0] == pytest.approx(scores, abs=1e-4)


def test_threads_and_pickles_give_the_same_answers(model):
    batches = [make_posts([f"{text} {n}" for text in TEXTS[:70]]) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(model.predict_probabilities, batches))
    restored = pickle.loads(pickle.dumps(model))
    assert all(
        np.array_equal(batch_scores, restored.predict_probabilities(batch))
        for batch_scores, batch in zip(together, batches, strict=True)
    )


def test_a_model_refuses_misshapen_arrays_and_another_encoder(model, tmp_path):
    for name, array in model.export()[1].items():
        with pytest.raises(ModelError, match="damaged"):
            load_modified(model, tmp_path / name, arrays={name: array[:-1]})
    with pytest.raises(EncoderError, match="another encoder"):
        load_modified(model, tmp_path / "other", {"encoder_checksum": "0"})


def test_an_encoder_may_be_a_directory(encoder, tmp_path):
    network, tokenizer = find_encoder(DEFAULT_ENCODER)
    with pytest.raises(EncoderError, match=r"no model\.onnx"):
        load_encoder(str(tmp_path))
    shutil.copy(tokenizer, tmp_path)
    (tmp_path / "model.onnx").write_bytes(network.read_bytes()[:1000])
    with pytest.raises(EncoderError, match="Copy a sound ONNX export"):
        load_encoder(str(tmp_path))
    shutil.copy(network, tmp_path / "model.onnx")
    assert np.array_equal(load_encoder(str(tmp_path)).embed(TEXTS[:3]), encoder.embed(TEXTS[:3]))


@pytest.mark.parametrize("rows", [4, 5, 9, 30])
@pytest.mark.parametrize("distill", [False, True])
def test_a_handful_of_rows_is_enough(rows, distill):
    examples = Examples(make_posts(TEXTS[:rows]), [[name] for name in NAMES[:rows]])
    model = fit_model("semantic", examples, FitOptions(always_label=True, distill=distill))
    assert predict_labels(model, TEXTS[:rows]) == examples.labels


def test_a_model_that_labels_every_text_needs_some_texts():
    with pytest.raises(InsufficientDataError, match="Too little data"):
        fit_model("semantic", Examples([], [], definitions=NAMED.definitions), FitOptions(always_label=True))


def test_a_large_pool_is_sampled(monkeypatch):
    monkeypatch.setattr(supervision, "MAX_UNLABELED", 70)
    assert len(supervision.Supervision.gather(NAMED, FitOptions()).texts) == 70


def test_leave_one_out_margins_are_those_of_a_fit_without_the_text(encoder):
    vectors, random = encoder.embed(TEXTS[:30]), np.random.default_rng(0)
    kernel, targets, costs = _apply_kernel(vectors @ vectors[:12].T), random.random((30, 2)), random.random(30) + 0.5
    _, held_out = _solve(kernel.copy(), kernel[:12], targets, costs)
    weights, _ = _solve(kernel[:-1].copy(), kernel[:12], targets[:-1], costs[:-1])
    assert held_out[-1] == pytest.approx(kernel[-1] @ weights, abs=1e-3)


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA])
def test_the_estimator_learns_from_unlabelled_rows(blank):
    y = [name if index < 12 else blank for index, name in enumerate(NAMES)]
    assert ShortTextClassifier("semantic").fit(TEXTS, y).score(TEXTS, NAMES) > 0.9


@pytest.mark.parametrize("method", ["text", "semantic"])
def test_sample_weight_decides_between_rows_that_disagree(method):
    texts, y = [*TEXTS, *["a zebra crossing"] * 8], [*NAMES, *["sport", "weather"] * 4]
    for weights, expected in ([5, 0.2], "sport"), ([0.2, 5], "weather"):
        model = ShortTextClassifier(method).fit(texts, y, sample_weight=[1] * len(TEXTS) + weights * 4)
        assert model.predict(["a zebra crossing"]).tolist() == [expected]


def test_the_estimator_saves_a_distilled_model_with_its_parameters(tmp_path):
    model = ShortTextClassifier("semantic", distill=True, descriptions=dict.fromkeys(THINGS, "")).fit(TEXTS)
    model.save(tmp_path)
    loaded = ShortTextClassifier.load(tmp_path)
    assert loaded.get_params() == model.get_params()
    assert loaded.predict(TEXTS) == model.predict(TEXTS)
