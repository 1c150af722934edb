from tweetcat.control.accuracy import format_accuracy_line, format_accuracy_table
from tweetcat.models.counts import Counts


def test_a_figure_with_nothing_to_measure_is_not_shown_as_zero():
    days = {"none": Counts(), "silent": Counts(0, 0, 4), "usual": Counts(1, 2, 4)}
    assert [line.split()[1:] for line in format_accuracy_table("day", days).splitlines()[1:]] == [
        ["0", "-", "-", "-"],
        ["4", "-", "0.000", "0.000"],
        ["4", "0.500", "0.250", "0.417"],
    ]
    assert list(map(format_accuracy_line, days.values())) == [
        "no hashtag to score against",
        "no label was given",
        "precision 0.500, recall 0.250, F0.5 0.417",
    ]
