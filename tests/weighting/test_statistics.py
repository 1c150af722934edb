import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tweetcat.models.weighting.statistics import TermStatistics
from tweetcat.models.weighting.terms import Analyzer

NO_STOP_LIST_ANALYZER = Analyzer("en", frozenset())

texts = st.lists(st.sampled_from(["car", "cars", "red", "the", "and", ",", "!", "#go", "é"]), max_size=8).map(" ".join)
batches = st.lists(st.tuples(texts, st.lists(st.sampled_from("xyz"), max_size=3)), max_size=8)


def count_rows(rows):
    return TermStatistics.from_documents(
        NO_STOP_LIST_ANALYZER.analyze_texts([text for text, _ in rows]), [labels for _, labels in rows]
    )


def to_plain_dicts(statistics):
    """Convert counters to dicts, since Counter equality ignores zero counts."""
    return {name: dict(value) if isinstance(value, dict) else value for name, value in vars(statistics).items()}


def test_the_papers_worked_example():
    rows = [("The car is new, shiny and pretty", [])] + [("The car is shiny, pretty and new", [])] * 2
    counts = count_rows(rows).to_term_counts([])
    ifl = dict(zip(counts.terms, counts.ifl, strict=True))
    assert [ifl[term] for term in ("car", "new", "shini", "pretti")] == pytest.approx([0.25, 0.5, 1 / 3, 1])


def test_cells_count_documents_not_occurrences():
    counts = count_rows(
        [("car car", ["x", "x"]), ("car", ["y"]), ("cars", []), ("red", ["x"]), ("", [])]
    ).to_term_counts(["x"])
    assert counts.terms == ["car", "red"]
    assert [cell.tolist() for cell in counts.get_contingency_table(0)] == [[1, 1], [2, 0], [1, 1], [1, 3]]
    assert counts.ctf.tolist() == [4, 1]
    assert counts.ifl.tolist() == [3 / 4, 1]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(batches, st.booleans()), max_size=5))
def test_adding_merging_and_removing_equal_a_recount(steps):
    running, evicted = TermStatistics(), TermStatistics()
    for batch, is_evicted in steps:
        for row in batch:
            running += count_rows([row])
        if is_evicted:
            evicted += count_rows(batch)
    assert to_plain_dicts(running) == to_plain_dicts(count_rows([row for batch, _ in steps for row in batch]))
    running -= evicted
    assert to_plain_dicts(running) == to_plain_dicts(
        count_rows([row for batch, is_evicted in steps if not is_evicted for row in batch])
    )


def test_subtracting_what_was_never_added_is_refused_and_changes_nothing():
    statistics = count_rows([("red car", ["x"]), ("car", ["x"])])
    before = statistics.copy()
    with pytest.raises(ValueError, match="were added"):
        statistics -= count_rows([("red car", ["y"])])
    assert statistics == before


def test_a_copy_is_independent_of_its_original():
    statistics = count_rows([("red car", ["x"])])
    copy = statistics.copy()
    statistics -= statistics
    assert copy == count_rows([("red car", ["x"])])
    assert to_plain_dicts(statistics) == to_plain_dicts(TermStatistics())


def test_subtraction_releases_dictionary_memory():
    burst = count_rows([(f"word{number}", [f"tag{number}"]) for number in range(2000)])
    statistics = count_rows([("car", ["x"])])
    original = statistics.copy()
    statistics += burst
    statistics -= burst
    assert list(map(sys.getsizeof, vars(statistics).values())) == list(map(sys.getsizeof, vars(original).values()))
