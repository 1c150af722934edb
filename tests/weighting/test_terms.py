import pytest

from tweetcat.models.weighting.terms import Analyzer, Fragment, list_terms


def extract_terms(text, language="en", hidden=()):
    return list_terms(Analyzer.from_language(language, frozenset(hidden)).analyze_texts([text])[0])


def test_a_fragment_counts_its_stop_words_but_does_not_keep_them():
    (document,) = Analyzer.from_language("en").analyze_texts(["The engines are running, and both wheels or doors!"])
    assert document == (Fragment(4, ("engin", "run")), Fragment(1, ("wheel",)), Fragment(1, ("door",)))


def test_the_dots_of_a_link_split_nothing():
    (document,) = Analyzer.from_language("en").analyze_texts(["shiny https://example.com/a.b car"])
    assert document == (Fragment(2, ("shini", "car")),)


def test_finnish_uses_finnish_conjunctions_stop_words_and_stems():
    (document,) = Analyzer.from_language("fi").analyze_texts(["Se on talossa ja autossa"])
    assert document == (Fragment(3, ("talo",)), Fragment(1, ("auto",)))


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("de", "die Häuser", ["haus"]),
        ("pt-BR", "os carros", ["carr"]),
        ("nb", "og bilene", ["bil"]),
        ("sw", "magari mapya", ["magari", "mapya"]),
        ("en-GB,en-US", "the cars", ["car"]),
        ("en-GB,es", "the cars y los coches", ["cars", "coches"]),
        ("all", "the cars and los coches", ["cars", "los", "coches"]),
    ],
)
def test_other_languages_use_the_available_stemmers_and_stop_lists(language, text, expected):
    assert extract_terms(text, language) == expected


def test_a_language_list_splits_at_the_conjunctions_of_each_language():
    (document,) = Analyzer.from_language("en,fi").analyze_texts(["cars and boats ja talot"])
    assert [fragment.terms for fragment in document] == [("cars",), ("boats",), ("talot",)]


def test_hidden_tags_leave_no_term():
    assert extract_terms("Great #Golf round #augusta", hidden={"golf"}) == ["great", "round", "#augusta"]


@pytest.mark.parametrize("text", ["", " , . ", "and or both", "https://example.com", "the"])
def test_a_text_may_have_no_terms(text):
    assert extract_terms(text) == []
