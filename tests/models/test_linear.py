import re
from collections import Counter

import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import LinearSVC

from tests.models.synthetic import make_feed, make_post, measure_precision_and_recall
from tweetcat.models import Examples, FitOptions
from tweetcat.models.cutoffs import choose_cutoff
from tweetcat.models.linear import corpus as corpus_module
from tweetcat.models.linear import summing
from tweetcat.models.linear.block_solver import BLOCK, score_block, solve_block
from tweetcat.models.linear.calibration import find_candidates
from tweetcat.models.linear.corpus import FeatureWeights, build_corpus
from tweetcat.models.linear.fitting import TrainingFold, fit_svms, get_category_members
from tweetcat.models.linear.model import TextModel
from tweetcat.models.linear.scorer import Svms
from tweetcat.models.linear.solver import score_texts, solve
from tweetcat.text.terms import find_ngrams, find_terms
from tweetcat.text.tokens import NO_TAGS, analyze, hash_strings

pytestmark = pytest.mark.xdist_group("models")


def to_flat_matrix(corpus):
    vectors, rows = corpus.vectors, sparse.lil_array((len(corpus.texts), len(corpus.idf)))
    for text, scale in enumerate(vectors.text_scales):
        features = list(vectors.terms[vectors.offsets[text] : vectors.offsets[text + 1]])
        for word in vectors.terms[vectors.offsets[text] : vectors.splits[text]]:
            features += list(vectors.ngrams[vectors.ngram_offsets[word] : vectors.ngram_offsets[word + 1]])
        rows[text] = np.bincount(features, minlength=len(corpus.idf)) * corpus.idf * scale
    return sparse.csr_matrix(rows)


def test_the_solver_agrees_with_liblinear():
    posts, labels = make_feed(1500, noise=0.1)
    corpus = build_corpus([example.text for example in posts], NO_TAGS, FeatureWeights(0.9, 0.5))
    signs = np.array([1 if row == ["golf"] else -1 for row in labels], np.int8)
    weights = solve(corpus.vectors, corpus.idf**2, signs, np.ones(1500, np.float32), np.zeros(1500, np.float32), 0)
    matrix = to_flat_matrix(corpus)
    expected = LinearSVC(C=1, tol=1e-6).fit(matrix, signs).decision_function(matrix)
    assert np.abs(score_texts(corpus.vectors, weights, np.arange(1500)) - expected).mean() < 0.02


@pytest.mark.parametrize("max_bigrams", [1, 20, 150, 10**6])
def test_the_most_frequent_bigrams_are_retained_across_batches(monkeypatch, max_bigrams):
    monkeypatch.setattr(corpus_module, "_BATCH_SIZE", 64)
    random = np.random.default_rng(0)
    texts = [f"a{first} b{second}" for first, second in random.zipf(1.5, (1000, 2))]
    counts = Counter(texts)
    max_pruned_count = max(sorted(counts.values(), reverse=True)[max_bigrams:], default=0)
    corpus = build_corpus(texts, NO_TAGS, FeatureWeights(0.9, 0.5), max_bigrams)
    bigrams = np.arange(len(corpus.vectors.ngram_offsets) - 1, len(corpus.example_indices))
    retained = dict(zip(corpus.get_feature_spellings(bigrams), corpus.frequencies[bigrams], strict=True))
    assert retained == {text: count for text, count in counts.items() if count > max_pruned_count}


@pytest.mark.parametrize("cached_words", [1, 10**5])
@pytest.mark.parametrize("max_features", [500, 10**6])
def test_scoring_reproduces_the_training_margins(monkeypatch, cached_words, max_features):
    monkeypatch.setattr(summing, "_MAX_CACHED_WORDS", cached_words)
    monkeypatch.setattr(corpus_module, "_MAX_BIGRAMS", max_features)
    posts, labels = make_feed(400)
    texts = [f"{example.text}, Ünïcode’s {example.id}! https://example.com/{example.id}" for example in posts]
    texts[310:313] = (
        "",
        " ".join(f"{word}{n}" for n in range(3 * summing.CHUNK_SIZE) for word in ("putt", "w")),
        "語" * 500,
    )
    fold = TrainingFold(np.repeat(np.float32([1, 0]), [300, 100]), np.arange(300, 400))
    corpus = build_corpus(texts, NO_TAGS, FeatureWeights(0.9, 0.5))
    svms, held_out = fit_svms(corpus, get_category_members(["golf", "rain"], labels), [fold], FitOptions())
    tokens = analyze(texts[300:])
    # A row holds each weight to one part in 254 of its largest.
    assert svms.compute_margins(tokens, find_terms(tokens)) == pytest.approx(held_out, abs=0.01, rel=1 / 254)


@pytest.mark.parametrize("categories", [1, 64, 65, 700])
def test_rows_and_entries_sum_to_the_stored_weights(categories):
    random = np.random.default_rng(categories)
    texts = [" ".join(f"w{n}" for n in random.zipf(1.3, 12)) for _ in range(300)]
    corpus = build_corpus(texts, NO_TAGS, FeatureWeights(0.9, 0.5))
    shape = len(corpus.idf) + 1, categories
    weights = (random.normal(size=shape) * (random.random(shape) < random.random((shape[0], 1)) ** 6)).astype("f4")
    weights[-1] = -1
    svms = Svms.from_columns(corpus, [(np.flatnonzero(row), row[row != 0]) for row in weights.T], [[]] * categories)
    expected = np.column_stack([score_texts(corpus.vectors, row.copy(), np.arange(300)) for row in weights.T])
    tokens = analyze(texts)
    errors = np.abs(svms.compute_margins(tokens, find_terms(tokens)) - expected)
    assert errors.max() < 0.015 and errors.mean() < expected.std(axis=0).mean() / 50


@pytest.mark.parametrize("weight", [0.01, 0.5, 0.51, 1])
def test_sums_on_either_side_of_the_int16_limit_are_correct(weight):
    corpus = build_corpus(["a b"], NO_TAGS, FeatureWeights(0.9, 0))
    two_words = np.arange(3), np.float32([weight, weight, 0])
    largest = np.arange(2, 4), np.float32([1, 0])  # The bigram's weight, which sets the size of a step.
    svms = Svms.from_columns(corpus, [two_words] * 63 + [largest], [[]] * 64)
    tokens, scale = analyze(["a b"]), corpus.vectors.text_scales[0]
    assert svms.compute_margins(tokens, find_terms(tokens))[0, :63] == pytest.approx(2 * weight * scale, rel=0.01)


def test_ngrams_do_not_depend_on_case_or_unicode_form():
    tokens = analyze(["Café cafe\u0301 𝐜𝐚𝐟é ﬁne fine 한글 \u1112\u1161\u11ab\u1100\u1173\u11af"])
    ngrams = [find_ngrams(tokens, np.array([token]))[1].tolist() for token in range(7)]
    assert ngrams[0] == ngrams[1] == ngrams[2] != ngrams[3] == ngrams[4] != ngrams[5] == ngrams[6]
    assert [len(row) for row in ngrams[2::2]] == [14, 14, 6]


def test_ngrams_generalize_to_unseen_finnish_forms():
    stems = {"vero": "verotus tulovero veroprosentti", "koulu": "koulutus peruskoulu opettajat"}
    model = TextModel.fit(Examples(*make_feed(200, topics=stems)), FitOptions(language="fi"))
    inflected = [make_post("verotuksesta ja tuloveroista"), make_post("peruskouluissa ja opettajille")]
    assert model.predict(inflected).to_label_lists() == [["vero"], ["koulu"]]


def test_a_large_collection_with_timestamps_favours_its_latest_posts():
    """A word whose topic changed recently must predict the new topic."""
    old, old_labels = make_feed(3000, topics={"fruit": "apple apple", "other": "this that"})
    new, new_labels = make_feed(3000, topics={"phones": "apple apple", "other": "this that"})
    later = [make_post(example.text, seconds=10**7 + number) for number, example in enumerate(new)]
    model = TextModel.fit(Examples(later + old, new_labels + old_labels), FitOptions())
    assert measure_precision_and_recall(model, *make_feed(200, 1, topics={"phones": "apple apple"}))[1] > 0.9


def test_hashes_are_those_that_stored_models_hold():
    assert hash_strings(["Golf", "#é"]).tolist() == [0xDAAD8CF8EDCB66E9, 0xEA91E68493AA1522]
    assert find_terms(analyze(["great golf"])).hashes[-1] == 0x8EAC4947E44A736C


def test_cutoffs_match_hand_computed_values():
    scores, right = np.array([0.9, 0.8, 0.6, 0.4, 0.2]), np.array([1, 1, 0, 1, 0])
    assert choose_cutoff(scores, right, 3, beta=0.5) == pytest.approx(0.7)
    assert choose_cutoff(scores, right, 3, beta=1) == pytest.approx(0.3)
    assert choose_cutoff(scores, right, 3, min_precision=0.75) == pytest.approx(0.3)
    assert choose_cutoff(scores, right[::-1], 3, min_precision=0.99) == pytest.approx(0.2)


@pytest.mark.parametrize("categories", [1, 15, 16, 64, 65, 200])
def test_candidates_are_each_texts_best_and_all_above_min_margin(categories):
    margins = np.random.default_rng(0).normal(-2, 1, (300, categories)).astype(np.float32)
    candidates = find_candidates(margins, np.float32(0))
    expected = np.nonzero((margins > 0) | (margins == margins.max(axis=1, keepdims=True)))
    assert np.array_equal([candidates.texts, candidates.categories], expected)


def test_links_alone_get_no_label_and_are_not_among_the_strongest_terms():
    posts, labels = make_feed(400)
    for example, (label,) in zip(posts[::3], labels[::3], strict=True):
        example.text = f"https://t.co/{example.id} the and !" if label == "golf" else example.text
    model = TextModel.fit(Examples(posts, labels), FitOptions())
    empty = [make_post("https://t.co/abc"), make_post("@someone https://t.co/abc !"), make_post("")]
    assert model.predict([*empty, make_post("birdie")]).to_label_lists() == [[], [], [], ["golf"]]
    assert model.predict_probabilities(empty).max() < 0.01
    assert not {"the", "and", "!", "https"} & set(
        re.findall(r"\w+|!", " ".join(term for term, _ in model.get_top_terms("golf")))
    )


def test_a_symbol_that_folds_to_a_word_has_that_words_ngrams():
    tokens = analyze(["² 2 ™ tm"])
    ngrams = [find_ngrams(tokens, np.array([token]))[1].tolist() for token in range(4)]
    assert ngrams[0] == ngrams[1] != ngrams[2] == ngrams[3]


def test_the_block_solver_agrees_with_the_solver():
    posts, labels = make_feed(600, noise=0.2)
    corpus = build_corpus([example.text for example in posts], NO_TAGS, FeatureWeights(1.0, 0.0))
    costs, texts, gains = np.full(600, 0.5, np.float32), np.arange(600), corpus.idf**2
    signs = np.where([labels[0] == row for row in labels], 1, -1)
    weights = solve(corpus.vectors, gains, signs.astype(np.int8), costs, np.zeros(600, np.float32), 0)
    wide_gains, wide_signs = (np.repeat(column[:, None], BLOCK, axis=1).astype(np.float32) for column in (gains, signs))
    block = solve_block(corpus.vectors, wide_gains, wide_signs, costs, np.zeros_like(wide_signs), 0)
    gaps = score_block(corpus.vectors, block, texts)[:, -1] - score_texts(corpus.vectors, weights, texts)
    assert np.abs(gaps).mean() < 0.08
