"""A paired evaluation as a `StudyReport`."""

from tweetcat.evaluation.evaluation import MIN_RELIABLE_ROWS
from tweetcat.evaluation.paired import Difference, PairedEvaluation
from tweetcat.evaluation.report import Section, StudyReport
from tweetcat.formatting import format_count

_MAX_LISTED_CATEGORIES = 20


def build_paired_report(evaluation: PairedEvaluation) -> StudyReport:
    first, second = evaluation.models
    summary = [
        f"A is {first.path} ({first.method}), and B is {second.path} ({second.method}).",
        *evaluation.basis,
        _format_conclusion(evaluation),
    ]
    sections = [_build_overall_section(evaluation), _build_categories_section(evaluation)]
    return StudyReport(f"Two models on the same {format_count(evaluation.row_count, 'row')}", summary, sections)


def _format_conclusion(evaluation: PairedEvaluation) -> str:
    f, f_title = evaluation.f, f"F{evaluation.beta:g}"
    if f.low <= 0 <= f.high:
        return f"These rows do not show that either model has the higher {f_title}."
    return f"{'B' if f.low > 0 else 'A'} has the higher {f_title}, by {abs(f.difference):.3f}."


def _format_cells(metric: Difference) -> list[str]:
    interval = f"{metric.low:+.3f} to {metric.high:+.3f}"
    return [f"{metric.first:.3f}", f"{metric.second:.3f}", f"{metric.difference:+.3f}", interval]


def _build_overall_section(evaluation: PairedEvaluation) -> Section:
    f_title = f"F{evaluation.beta:g}"
    metrics = {
        "Precision": evaluation.precision,
        "Recall": evaluation.recall,
        f_title: evaluation.f,
        f"Macro-{f_title}": evaluation.macro_f,
    }
    note = (
        "Each interval comes from resampling the rows, with both models scored on every resample. "
        f"Only A labels {format_count(evaluation.only_first_right, 'row')} exactly right, "
        f"and only B {evaluation.only_second_right:,}."
    )
    rows = [[title, *_format_cells(metric)] for title, metric in metrics.items()]
    return Section("Overall", note, ["", "A", "B", "B - A", "95% interval"], rows)


def _build_categories_section(evaluation: PairedEvaluation) -> Section:
    changed = [category for category in evaluation.categories if category.difference]
    rows = [
        [category.name, f"{category.support:,}", *_format_cells(category), "too rare" if category.too_rare else ""]
        for category in changed[:_MAX_LISTED_CATEGORIES]
    ]
    note = (
        f"F{evaluation.beta:g} changed in {len(changed):,} of {len(evaluation.categories):,} categories. "
        f"Those with fewer than {MIN_RELIABLE_ROWS} rows come last. By chance, one interval in twenty leaves out zero."
    )
    return Section(
        "Categories that changed most", note, ["Category", "Rows", "A", "B", "B - A", "95% interval", ""], rows
    )
