import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer
from sklearn.svm import LinearSVC

from tests.study.surveys import PHRASES, make_survey, write_rows
from tests.support import parse_json_lines, run_cli
from tweetcat import FLWCDTransformer, ShortTextClassifier
from tweetcat.estimator.definitions import read_definitions
from tweetcat.models.weighting.formulas import compute_flwcd
from tweetcat.settings.categories import Definition

TEXTS, LISTS = make_survey(240)
MATRIX = MultiLabelBinarizer().fit_transform(LISTS)
SINGLE_TEXTS, _single = make_survey(240, max_codes=1)
NAMES = [codes[0] for codes in _single]
NUMBERS = np.array([2, 10, -1, 7])[np.searchsorted(list(PHRASES), NAMES)]

both_methods = pytest.mark.parametrize("method", ["text", "paper"])


@both_methods
@pytest.mark.parametrize("y", [NAMES, NUMBERS, pd.Series(NAMES, dtype="category"), NUMBERS == 2, NUMBERS[:, None]])
def test_one_label_per_text(method, y, tmp_path):
    ShortTextClassifier(method).fit(SINGLE_TEXTS, y).save(tmp_path)
    model = ShortTextClassifier.load(tmp_path)
    probabilities, predicted = model.predict_proba(SINGLE_TEXTS), model.predict(SINGLE_TEXTS)
    assert model.classes_.tolist() == sorted(set(np.ravel(y).tolist()))
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert (predicted == model.classes_[probabilities.argmax(axis=1)]).all()
    assert model.score(SINGLE_TEXTS, y) == pytest.approx((predicted == np.ravel(y)).mean())
    assert model.score(SINGLE_TEXTS, y) > 0.95


@both_methods
@pytest.mark.parametrize("y", [MATRIX, sparse.csr_array(MATRIX), pd.DataFrame(MATRIX.astype(bool)), MATRIX.tolist()])
def test_an_indicator_matrix_is_equivalent_to_label_lists(method, y):
    list_model = ShortTextClassifier(method).fit(TEXTS, LISTS)
    assert list_model.score(TEXTS, LISTS) > 0.8
    expected = MultiLabelBinarizer(classes=list(PHRASES)).fit_transform(list_model.predict(TEXTS))
    assert np.array_equal(ShortTextClassifier(method).fit(TEXTS, y).predict(TEXTS), expected)


@both_methods
@pytest.mark.parametrize("language", ["EN, es", "all"])
def test_several_languages_share_one_stored_model(method, language, tmp_path):
    spanish = {"delivery": "el envío llegó tarde", "price": "muy caro", "quality": "se rompió", "service": "mal trato"}
    texts = [*SINGLE_TEXTS, *map(spanish.get, NAMES)]
    ShortTextClassifier(method, language=language).fit(texts, NAMES * 2).save(tmp_path)
    assert ShortTextClassifier.load(tmp_path).predict(["es caro", "rude staff"]).tolist() == ["price", "service"]


def test_an_all_zero_column_keeps_its_index():
    model = ShortTextClassifier().fit(TEXTS, np.insert(MATRIX, 1, 0, axis=1))
    assert model.predict(["too expensive"]).tolist() == [[0, 0, 1, 0, 0]]
    assert model.predict_proba(["too expensive"])[0, 1] == 0


@pytest.mark.parametrize(
    "wrap", [np.array, tuple, pd.DataFrame, lambda texts: pd.Series(texts, index=range(len(texts), 0, -1))]
)
def test_texts_are_accepted_in_any_container(wrap):
    model = ShortTextClassifier("paper").fit(wrap(TEXTS), pd.Series(LISTS))
    assert model.predict(wrap(["rude staff", ""])) == [["service"], []]


@both_methods
def test_empty_input_gives_empty_output(method):
    model = ShortTextClassifier(method).fit(TEXTS, LISTS)
    assert model.predict([]) == model.explain([]) == []
    assert model.predict_proba([]).shape == (0, 4)


@both_methods
def test_explain_gives_the_predicted_labels_and_their_words(method):
    model = ShortTextClassifier(method).fit(TEXTS, LISTS)
    ((label,),) = model.explain(["maybe, unhelpful support"])
    assert (label.label, label.score) == ("service", round(model.predict_proba(["maybe, unhelpful support"])[0, 3], 4))
    assert label.evidence[0].value in "unhelpful support"


@both_methods
def test_a_fitted_model_can_be_pickled_and_cloned(method):
    model = ShortTextClassifier(method, optimize="f1", seed=np.int64(3)).fit(TEXTS, LISTS)
    assert pickle.loads(pickle.dumps(model)).predict(TEXTS) == model.predict(TEXTS)
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        clone(model).predict(TEXTS)


@pytest.mark.parametrize(
    ("texts", "y", "options"),
    [
        (SINGLE_TEXTS, NUMBERS, {"cv": 2, "n_jobs": 2, "scoring": "neg_log_loss"}),
        (TEXTS, MATRIX, {"cv": 2, "scoring": "f1_samples"}),
        (TEXTS, LISTS, {"cv": KFold(2)}),
    ],
)
def test_grid_search_over_a_pipeline(texts, y, options):
    pipeline = make_pipeline(FunctionTransformer(np.char.upper), ShortTextClassifier())
    search = GridSearchCV(pipeline, {"shorttextclassifier__method": ["paper", "text"]}, error_score="raise", **options)
    search.fit(texts, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_estimator_.score(texts, y) > 0.95


def test_the_estimator_and_the_commands_make_and_read_the_same_model(tmp_path):
    texts, labels = make_survey(240, noise=0.2)
    rows = write_rows(tmp_path / "rows.jsonl", texts, labels)
    run_cli(
        "train", rows, "--label-column", "labels", "--method", "text", "--optimize", "f1", "--out", tmp_path / "trained"
    )
    fitted, loaded = (
        ShortTextClassifier(optimize="f1").fit(texts, labels),
        ShortTextClassifier.load(tmp_path / "trained"),
    )
    assert loaded.get_params() == fitted.get_params()
    assert np.array_equal(loaded.predict_proba(texts), fitted.predict_proba(texts))
    fitted.save(tmp_path / "saved")
    records = parse_json_lines(run_cli("classify", rows, "--model", tmp_path / "saved").stdout)
    assert [[label["label"] for label in record["labels"]] for record in records] == loaded.predict(texts)


@pytest.mark.parametrize(
    ("estimator", "texts", "y", "message"),
    [
        (ShortTextClassifier(), "one text", ["a"], "not one string"),
        (ShortTextClassifier(), pd.Series(["a", None]), ["a", "b"], "Text 1 is"),
        (ShortTextClassifier(), ["a", "b"], ["a"], "2 texts but labels for 1"),
        (ShortTextClassifier(), ["a", "b"], [[1, 0], [1, np.nan]], "not coded"),
        (ShortTextClassifier(), ["a", "b"], [1, "1"], "mix strings and numbers"),
        (ShortTextClassifier("bert"), TEXTS, LISTS, "method"),
        (ShortTextClassifier(min_precision=2), TEXTS, LISTS, "min_precision"),
        (ShortTextClassifier(language="en,all"), TEXTS, LISTS, "language must be ISO 639 codes"),
        (FLWCDTransformer(language=["en", "es"]), TEXTS, LISTS, "in one string"),
        (FLWCDTransformer("bm25"), TEXTS, LISTS, "Choose from flwcd"),
        (FLWCDTransformer(category="taste"), TEXTS, LISTS, "No text has"),
        (FLWCDTransformer(), TEXTS, None, "labels"),
    ],
)
def test_invalid_input_raises_a_descriptive_error(estimator, texts, y, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(texts, y)


def test_the_transformer_uses_one_categorys_weights_or_the_maximum():
    texts, y = ["golf club", "golf", "club night", "night"], ["sport", "sport", "party", "party"]
    club, golf = compute_flwcd(1, 1, 1, 1, 1 / 2), compute_flwcd(2, 0, 0, 2, 2 / 3)
    sport, best = FLWCDTransformer(category="sport").fit(texts, y), FLWCDTransformer().fit(texts, y)
    assert best.get_feature_names_out().tolist() == ["club", "golf", "night"]
    assert best.weights_ == pytest.approx([club, golf, golf])
    assert sport.transform(["golf night, unknown"]).toarray().tolist() == [[0, 1, 0]]
    assert best.transform(["golf night"]).toarray()[0] == pytest.approx([0, 0.5**0.5, 0.5**0.5])


def test_the_transformer_feeds_any_classifier():
    assert cross_val_score(make_pipeline(FLWCDTransformer(), LinearSVC()), SINGLE_TEXTS, NAMES, cv=3).mean() > 0.95


@both_methods
def test_a_single_label_model_predicts_the_same_in_python_and_in_classify(method, tmp_path):
    model = ShortTextClassifier(method).fit(SINGLE_TEXTS, NAMES)
    model.save(tmp_path / "model")
    texts = [*TEXTS[:50], "nothing to say", "zebra crossing"]
    rows = write_rows(tmp_path / "rows.jsonl", texts, [[]] * len(texts))
    records = parse_json_lines(run_cli("classify", rows, "--model", tmp_path / "model").stdout)
    expected = [[{"label": label.label, "score": label.score, "from": "text"}] for (label,) in model.explain(texts)]
    assert [record["labels"] for record in records] == expected
    assert model.predict(texts).tolist() == [label["label"] for (label,) in expected]


def test_min_precision_is_rejected_when_every_text_is_labelled(tmp_path):
    with pytest.raises(ValueError, match="min_precision cannot hold"):
        ShortTextClassifier(min_precision=0.9).fit(SINGLE_TEXTS, NAMES)
    rows = write_rows(tmp_path / "rows.jsonl", TEXTS, LISTS)
    flags = "--label-column", "labels", "--always-label", "--min-precision", 0.9, "--out", tmp_path / "model"
    assert "cannot promise a precision" in run_cli("train", rows, *flags, check=False).stderr


def test_the_columns_of_a_one_hot_frame_name_the_labels(tmp_path):
    frame = pd.DataFrame(MATRIX, columns=list(PHRASES)).iloc[:, ::-1]
    ShortTextClassifier().fit(TEXTS, frame).save(tmp_path)
    model = ShortTextClassifier.load(tmp_path)
    assert model.classes_.tolist() == list(frame.columns)
    assert model.predict(["too expensive"]).tolist() == [[int(name == "price") for name in frame.columns]]
    assert model.explain(["too expensive"])[0][0].label == "price"
    assert model.score(TEXTS, frame) == model.score(TEXTS, frame.to_numpy()) > 0.9


@pytest.mark.parametrize("scoring", ["roc_auc", "average_precision", "f1_micro"])
@pytest.mark.parametrize("y", [MATRIX[:, :2], pd.DataFrame(MATRIX[:, :2], columns=["a", "b"])])
def test_two_label_columns_are_not_treated_as_binary_classes(scoring, y):
    assert cross_val_score(ShortTextClassifier(), TEXTS, y, cv=2, scoring=scoring, error_score="raise").min() > 0.9


def test_zeros_and_ones_read_as_strings_are_an_indicator_matrix():
    model = ShortTextClassifier().fit(TEXTS, MATRIX[:, :2].astype(str).tolist())
    assert model.predict(TEXTS).tolist() == ShortTextClassifier().fit(TEXTS, MATRIX[:, :2]).predict(TEXTS).tolist()


@pytest.mark.parametrize(
    ("texts", "y", "missing"),
    [
        (SINGLE_TEXTS, NAMES, None),
        (SINGLE_TEXTS, NUMBERS.tolist(), np.nan),
        (TEXTS, LISTS, None),
        (TEXTS, MATRIX.tolist(), [np.nan] * 4),
    ],
)
@pytest.mark.parametrize("wrap", [list, pd.Series])
def test_score_ignores_unlabelled_rows(texts, y, missing, wrap):
    mixed_texts, mixed_y = ["rude staff", *texts], wrap([missing, *y])
    model = ShortTextClassifier().fit(mixed_texts, mixed_y)
    # With 20 texts moved out of step with their labels, the score depends on which weight each row gets.
    mixed_texts[1:21] = texts[20:40]
    weights = np.arange(len(mixed_texts), 0, -1)
    assert model.score(mixed_texts, mixed_y) == model.score(mixed_texts[1:], y) < 1
    assert model.score(mixed_texts, mixed_y, weights) == model.score(mixed_texts[1:], y, weights[1:])


def test_score_needs_a_labelled_row():
    with pytest.raises(ValueError, match="score needs a row"):
        ShortTextClassifier().fit(TEXTS, LISTS).score(["rude staff"], [None])


DEFINITIONS = {
    "price": {"description": "What things cost", "keywords": ["expensive", "overpriced", "fees"], "exclude": ["cheap"]},
    "delivery": Definition(keywords=("courier", "shipping", "parcel")),
    "quality": {"examples": PHRASES["quality"]},
    "service": {"hashtags": ["#Staff"]},
}
TAGGED_TEXTS = [f"{text} #staff" if name == "service" else text for text, name in zip(SINGLE_TEXTS, NAMES, strict=True)]


def make_lexical_classifier(**parameters):
    return ShortTextClassifier("semantic", distill=True, encoder="none", **parameters)


@pytest.fixture(scope="module")
def defined_model():
    return make_lexical_classifier(definitions=DEFINITIONS, always_label=True).fit(TAGGED_TEXTS)


def test_keywords_examples_and_hashtags_each_define_a_class(defined_model):
    predicted = defined_model.predict(["too expensive", "late courier", "flimsy plastic", "rude staff #staff"])
    assert predicted == [["price"], ["delivery"], ["quality"], ["service"]]


def test_definitions_survive_cloning_pickling_and_saving(defined_model, tmp_path):
    expected = defined_model.predict_proba(TEXTS)
    assert clone(defined_model).definitions == DEFINITIONS
    assert np.array_equal(pickle.loads(pickle.dumps(defined_model)).predict_proba(TEXTS), expected)
    defined_model.save(tmp_path)
    refitted = clone(ShortTextClassifier.load(tmp_path)).fit(TAGGED_TEXTS)
    assert np.array_equal(refitted.predict_proba(TEXTS), expected)


def test_definitions_and_descriptions_are_merged_by_class():
    merged = read_definitions({np.int64(1): {"exclude": ["cheap"]}, 2: {}}, {1: "Costs", 3: None})
    assert merged == {1: Definition("Costs", exclude=("cheap",)), 2: Definition(), 3: Definition()}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"definitions": ["price"]}, "definitions must be a mapping"),
        ({"definitions": {"price": "What things cost"}}, r"definitions\['price'\] is invalid: Expected `object`"),
        ({"definitions": {"price": {"keyword": ["fee"]}}}, "unknown field `keyword`.*keywords"),
        ({"definitions": {"price": {"exclude": "cheap"}}}, r"Expected `array`, got `str` - at `\$.exclude`"),
        ({"definitions": {"price": Definition(keywords="fee")}}, r"at `\$.keywords`"),
        ({"definitions": {" ": {}}}, "empty name"),
        ({"definitions": {1: {}}, "descriptions": {"1": "Costs"}}, "defined twice"),
        ({"definitions": {"price": Definition("Costs")}, "descriptions": {"price": "Fees"}}, "in both"),
        ({"descriptions": {"price": {"keywords": ["fee"]}}}, "must be a string, not dict"),
        ({"definitions": {"price": {}}, "method": "text"}, 'Only method="semantic"'),
    ],
)
def test_invalid_definitions_are_rejected_with_the_cause(parameters, message):
    with pytest.raises(ValueError, match=message):
        make_lexical_classifier().set_params(**parameters).fit(TEXTS)
