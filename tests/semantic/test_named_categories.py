"""Categories that are known by their definitions and by verdicts."""

import gzip

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize

from tests.semantic.sentences import THINGS, generate_sentences, make_posts
from tests.support import DATA, needs_real_data, parse_json_lines, require_encoder
from tweetcat.models import Examples, FitOptions
from tweetcat.models.encoders.static import Encoders, load_encoders
from tweetcat.models.semantic import features, space
from tweetcat.models.semantic.descriptions import analyze_description
from tweetcat.models.semantic.features import StaticFeatures, VectorCache
from tweetcat.models.semantic.fitting import distill
from tweetcat.models.semantic.solver import PRIOR_MARGIN, Features, solve_svms
from tweetcat.records import Post
from tweetcat.settings.categories import Definition

pytestmark = pytest.mark.xdist_group("semantic")
TEXTS, NAMES = generate_sentences()
FOOD = Definition(
    "Meals, snacks and hot drinks",
    keywords=("soup", "dinner"),
    examples=("Nana baked her famous quiche again",),
)


@pytest.fixture(params=["none", *(pytest.param(name, marks=pytest.mark.encoder) for name in ("static", "both"))])
def encoders(request):
    if request.param == "none":
        return Encoders(None, None)
    require_encoder()
    loaded = load_encoders(None, "en")
    return loaded if request.param == "both" else loaded._replace(transformer=None)


@pytest.fixture
def both_encoders(encoder):
    return load_encoders(None, "en")


def fit_definitions(definitions, encoders, texts=TEXTS, verdicts=(), cache=None, progress=None, **options):
    examples = Examples([], [], unlabeled=make_posts(texts), definitions=definitions, verdicts=verdicts)
    return distill(examples, FitOptions(**options), encoders, progress, cache)


def predict_labels(model, texts):
    return model.predict(make_posts(texts)).to_label_lists()


def read_rows(path):
    return parse_json_lines(gzip.decompress((DATA / path).read_bytes()).decode())


@pytest.mark.parametrize("texts", [TEXTS, []], ids=["with a pool", "with no post"])
def test_a_category_recognizes_every_part_of_its_definition_and_its_confirmed_posts(encoders, texts):
    confirmed = Post(id="confirmed", text="Queued an hour at Gwendoline's for the usual")
    definitions = {"food and drink": FOOD, "weather": Definition()}
    model = fit_definitions(definitions, encoders, texts, [(confirmed, {"food and drink": True})])
    members = ["food and drink", FOOD.description, *FOOD.keywords, *FOOD.examples, confirmed.text]
    members.append("We had soup for dinner")
    assert predict_labels(model, members) == [["food and drink"]] * len(members)
    assert predict_labels(model, ["weather", "Tell me more about bond yields please"]) == [["weather"], []]


@pytest.mark.encoder
def test_a_hashtag_that_no_post_has_does_not_suppress_its_category(both_encoders):
    model = fit_definitions({"weather": Definition("Rain, storms and snow", hashtags=("wx",))}, both_encoders)
    is_labeled, is_member = (
        np.array([bool(labels) for labels in predict_labels(model, TEXTS)]),
        np.equal(NAMES, "weather"),
    )
    assert is_labeled[is_member].mean() >= 0.6
    assert not is_labeled[~is_member].any()


def test_an_exclusion_overrides_a_keyword(encoders):
    texts = [*TEXTS, *(f"{frame} the stock pot" for frame in ("Scrubbing", "Borrowed", "Never lend", "Dropped"))]
    probes = ["Where is the stock pot", "Watching the stock market"]
    definition = Definition(keywords=("stock",))
    assert predict_labels(fit_definitions({"shares": definition}, encoders, texts), probes) == [["shares"]] * 2
    definition = Definition(keywords=("stock",), exclude=("stock pot",))
    assert predict_labels(fit_definitions({"shares": definition}, encoders, texts), probes) == [[], ["shares"]]


def test_words_that_only_one_pseudo_labeled_post_has_are_not_memorized():
    model = fit_definitions({"weather": Definition()}, Encoders(None, None), [*TEXTS, "weather qxzjv wkjqz"])
    with_words, with_unknown_words = model.predict_probabilities(make_posts(["qxzjv wkjqz", "vjzxq zqjkw"]))[:, 0]
    assert predict_labels(model, ["weather qxzjv wkjqz"]) == [["weather"]]
    assert with_words == pytest.approx(with_unknown_words, abs=1e-3)


@pytest.mark.encoder
def test_the_transformer_embeds_a_bounded_number_of_posts_once(both_encoders, monkeypatch):
    monkeypatch.setattr(space, "_MAX_BUDGET", 80)
    definitions, vectors = dict.fromkeys(THINGS, Definition()), {}
    first = fit_definitions(definitions, both_encoders, cache=VectorCache(vectors))
    assert len(vectors) == 80 < len(TEXTS)
    second = fit_definitions(definitions, both_encoders, cache=VectorCache(vectors, max_new_count=0))
    assert np.array_equal(
        first.predict_probabilities(make_posts(TEXTS)), second.predict_probabilities(make_posts(TEXTS))
    )


@pytest.mark.encoder
def test_a_canceled_fit_keeps_its_vectors(both_encoders):
    def cancel_fit(share):
        raise InterruptedError

    vectors = {}
    with pytest.raises(InterruptedError):
        fit_definitions({"weather": Definition()}, both_encoders, cache=VectorCache(vectors), progress=cancel_fit)
    assert len(vectors) == features._CHUNK_SIZE


@needs_real_data
@pytest.mark.encoder
def test_categories_do_not_collapse_into_the_airlines_that_posts_mention(both_encoders):
    rows = read_rows("topics/airline-reasons/train.jsonl.gz")[:1000]
    texts, names = [row["text"] for row in rows], {label for row in rows for label in row["labels"]}
    model = fit_definitions(dict.fromkeys(names, Definition()), both_encoders, texts, always_label=True)
    predicted = np.array(predict_labels(model, texts))[:, 0]
    for handle in "@united", "@jetblue":
        has_handle = np.array([handle in text.lower() for text in texts])
        assert has_handle[predicted == "longlines"].mean() < 0.6
        assert has_handle[predicted == "Can't Tell"].mean() < 0.6


@needs_real_data
@pytest.mark.encoder
def test_one_category_covers_posts_in_several_languages(encoder):
    rows = [row for code in ("fi", "ja") for row in read_rows(f"multilingual/sib-{code}/train.jsonl.gz")]
    names = {label for row in rows for label in row["labels"]}
    texts, encoders = [row["text"] for row in rows], load_encoders(None, "fi,ja")
    model = fit_definitions(dict.fromkeys(names, Definition()), encoders, texts, always_label=True, language="fi,ja")
    is_correct = [labels == row["labels"] for labels, row in zip(predict_labels(model, texts), rows, strict=True)]
    assert min(np.mean(half) for half in np.array_split(is_correct, 2)) > 0.6


@pytest.mark.parametrize("seed", range(3))
def test_the_solver_reaches_the_minimum_of_the_soft_label_loss(seed):
    generator = np.random.default_rng(seed)
    terms = sparse.csr_array((generator.random((40, 15)) < 0.2).astype(np.float32))
    dense = generator.normal(size=(40, 3)).astype(np.float32)
    positive, negative = generator.random((2, 40, 1)).astype(np.float32) * (generator.random((2, 40, 1)) < 0.7)
    inputs = Features(terms, sparse.eye_array(15, dtype=np.float32, format="csr"), np.ones((15, 1), np.float32), dense)
    matrix = np.hstack([terms.toarray(), dense])

    def compute_loss(weights):
        margins = PRIOR_MARGIN + matrix @ weights[:, None]
        errors = positive * np.maximum(1 - margins, 0) ** 2 + negative * np.maximum(1 + margins, 0) ** 2
        return weights @ weights + errors.sum()

    actual = np.vstack(inputs.compute_weights(solve_svms(inputs, positive, negative)))[:, 0]
    assert actual == pytest.approx(minimize(compute_loss, np.zeros(18)).x, abs=1e-2)


@needs_real_data
@pytest.mark.encoder
def test_a_few_posts_with_the_exact_name_do_not_narrow_a_broad_category(both_encoders):
    texts = [row["text"] for row in read_rows("feeds/london/posts.jsonl.gz")[::30]]
    texts += [f"The government response is {verdict}" for verdict in ("slow", "muddled", "improving")]
    definitions = {"government response": Definition("What ministers and the government are doing about the pandemic")}
    model = fit_definitions(definitions, both_encoders._replace(transformer=None), texts)
    members = [text for text in texts if "government" in text.lower()]
    assert np.mean([bool(labels) for labels in predict_labels(model, members)]) >= 0.6


@needs_real_data
@pytest.mark.encoder
def test_a_word_that_the_whole_feed_uses_is_not_part_of_a_description(both_encoders):
    texts = [row["text"].casefold() for row in read_rows("feeds/crypto/posts.jsonl.gz")[::6]]
    definition = Definition("Regulators, lawsuits, bans and laws that affect cryptocurrencies")
    actual = analyze_description("regulation", definition, texts, StaticFeatures(both_encoders.static, texts), "en")
    assert actual.definition.description == "Regulators, lawsuits, bans and laws that affect"
    assert "lawsuits" in actual.cues and "cryptocurrencies" not in actual.cues
    assert actual.has_cue[[" lawsuit " in text for text in texts]].all()


@needs_real_data
@pytest.mark.encoder
def test_a_hashtag_does_not_broaden_a_category_that_has_keywords(both_encoders):
    texts = [row["text"] for row in read_rows("stream/congress-2022-02.jsonl.gz")[::10]]
    definition = Definition(hashtags=("childtaxcredit",), keywords=("child tax credit", "ctc"))
    model = fit_definitions({"child tax credit": definition}, both_encoders._replace(transformer=None), texts)
    mention_count = sum("child tax credit" in text.lower() or "childtaxcredit" in text.lower() for text in texts)
    assert mention_count <= sum(map(bool, predict_labels(model, texts))) <= 2 * mention_count
