import gzip
import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import logit
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from tests.study.surveys import make_survey
from tests.support import DATA, needs_real_data, parse_json_lines
from tweetcat.errors import InsufficientDataError
from tweetcat.models import Examples, FitOptions
from tweetcat.models.f_score import compute_f_beta
from tweetcat.models.paper import PaperModel
from tweetcat.models.weighting.formulas import compute_flwcd
from tweetcat.models.weighting.statistics import TermStatistics
from tweetcat.models.weighting.terms import Analyzer
from tweetcat.records import Post

TEXTS, LABELS = make_survey(200)


def make_posts(texts):
    return [Post(id=str(number), text=text) for number, text in enumerate(texts)]


def fit_paper_model(texts=TEXTS, labels=LABELS, hidden_tags=None, **options):
    return PaperModel.fit(Examples(make_posts(texts), labels, hidden_tags), FitOptions(**options))


def count_predictions(model, texts, labels):
    predicted = model.predict(make_posts(texts)).to_label_lists()
    true_positives = sum(
        len(set(predicted_labels) & set(true_labels))
        for predicted_labels, true_labels in zip(predicted, labels, strict=True)
    )
    return true_positives, sum(map(len, predicted)), sum(map(len, labels))


def test_scores_equal_an_svm_fitted_step_by_step():
    model = fit_paper_model(["golf club", "golf, golf", "club night", "night"], [["sport"], ["sport"], [], []])
    # The columns are club, golf and night. Night is never in the category, so its weight is 0.
    weights = [compute_flwcd(1, 1, 1, 1, 1 / 2), compute_flwcd(2, 0, 0, 2, 3 / 4), 0]
    vectors = normalize(np.array([[1, 1, 0], [0, 1, 0], [1, 0, 1], [0, 0, 1]]) * weights)
    expected = LinearSVC().fit(vectors, [1, 1, 0, 0]).decision_function([[1, 1, 0], [0, 0, 1]])
    scores = model.predict_probabilities(make_posts(["Golf clubs, golf and unheard words", "night"]))
    assert logit(scores[:, 0]) == pytest.approx(expected, abs=1e-3)


def test_a_post_gets_every_positive_category_best_first_or_none():
    model = fit_paper_model()
    predictions = model.predict(make_posts(["costs a fortune, late courier and slow shipping", "", "zzz"]))
    assert [sorted(labels) for labels in predictions.to_label_lists()] == [["delivery", "price"], [], []]
    assert predictions.scores[0] >= predictions.scores[1] > model.cutoff
    assert model.predict([]).to_label_lists() == []


def test_incremental_window_statistics_give_the_same_model():
    documents = Analyzer.from_language("en").analyze_texts(TEXTS)
    window = TermStatistics.from_documents(documents, LABELS)
    window -= TermStatistics.from_documents(documents[:50], LABELS[:50])
    incremental = PaperModel.fit(Examples(make_posts(TEXTS[50:]), LABELS[50:]), FitOptions(), statistics=window)
    assert (
        incremental.predict_probabilities(make_posts(TEXTS))
        == fit_paper_model(TEXTS[50:], LABELS[50:]).predict_probabilities(make_posts(TEXTS))
    ).all()


def test_only_the_chosen_categories_get_an_svm():
    assert fit_paper_model(categories=("price", "unused")).categories == ["price"]


def test_hidden_tags_are_ignored_in_training_and_after_restoring():
    tagged = [f"{text} #{labels[0]}" for text, labels in zip(TEXTS, LABELS, strict=True)]
    parameters, arrays = fit_paper_model(tagged, hidden_tags=frozenset({"price"})).export()
    model = PaperModel.restore(json.loads(json.dumps(parameters)), arrays)
    assert model.predict(make_posts(["#price", "#delivery"])).to_label_lists() == [[], ["delivery"]]


def test_evidence_uses_the_posts_unstemmed_words():
    model = fit_paper_model()
    assert [item.value for item in model.explain(make_posts(["So expensive, zzz"])[0], "price")] == ["expensive"]
    assert "expens" in dict(model.get_top_terms("price"))
    assert model.get_top_terms("unknown") == model.explain(make_posts(["expensive"])[0], "unknown") == []


def test_an_objective_other_than_f05_tunes_the_cutoff():
    texts, labels = make_survey(400, noise=0.2)
    assert fit_paper_model(texts, labels, min_precision=0.95).cutoff > fit_paper_model(texts, labels, beta=2).cutoff
    assert fit_paper_model(texts, labels).cutoff == 0.5


@pytest.mark.parametrize(
    ("texts", "labels"),
    [([], []), (["golf", "club"], [[], []]), (["golf", "club"], [["a"], ["a"]]), (["the", "!"], [["a"], ["b"]])],
)
def test_insufficient_data_is_rejected(texts, labels):
    with pytest.raises(InsufficientDataError):
        fit_paper_model(texts, labels)


def test_scoring_does_not_import_scikit_learn():
    check = "import sys, tweetcat.models.paper; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@needs_real_data
@pytest.mark.parametrize(("name", "reference"), [("anes-3", 0.704), ("health-rmht", 0.549), ("finance-topics", 0.697)])
def test_real_data_scores_close_to_an_independent_implementation(name, reference):
    def read_split(split):
        rows = parse_json_lines(gzip.decompress((DATA / "labelled" / name / f"{split}.jsonl.gz").read_bytes()).decode())
        return [row["text"] for row in rows], [row["labels"] for row in rows]

    assert compute_f_beta(
        *count_predictions(fit_paper_model(*read_split("train")), *read_split("test"))
    ) == pytest.approx(reference, abs=0.04)
