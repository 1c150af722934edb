"""An evaluation as a `StudyReport`."""

from tweetcat.evaluation.evaluation import MIN_RELIABLE_ROWS, AutomaticCoding, Evaluation
from tweetcat.evaluation.report import CurveChart, Section, StudyReport

_MAX_CURVES = 24


def build_evaluation_report(evaluation: Evaluation) -> StudyReport:
    section_builders = (
        _build_overall_section,
        _build_automatic_coding_section,
        _build_categories_section,
        _build_curves_section,
        _build_confusions_section,
        _build_errors_section,
    )
    return StudyReport(
        f"Evaluation of a {evaluation.method} model",
        evaluation.basis,
        [build_section(evaluation) for build_section in section_builders],
    )


def _format_decimals(*values: float) -> list[str]:
    return [f"{value:.3f}" for value in values]


def _build_overall_section(evaluation: Evaluation) -> Section:
    overall, f_title = evaluation.overall, f"F{evaluation.beta:g}"
    header = [
        "Precision",
        "Recall",
        f_title,
        "Cut-off",
        f"Best {f_title}",
        "Best cut-off",
        f"Macro-{f_title}",
        "Sample-F1",
    ]
    row = _format_decimals(overall.precision, overall.recall, overall.f, evaluation.cutoff)
    row += _format_decimals(evaluation.best_f, evaluation.best_cutoff, evaluation.macro_f, evaluation.sample_f1)
    note = "“Best” is what one cut-off, chosen in hindsight on these rows, would have reached."
    curve = CurveChart(
        "All labels; the dot is the model's cut-off", evaluation.curve, (overall.recall, overall.precision)
    )
    return Section("Overall", note, header, [row], text_column_count=0, curves=[curve])


def _build_automatic_coding_section(evaluation: Evaluation) -> Section:
    def format_cells(coding: AutomaticCoding) -> list[str]:
        if coding.metrics is None:
            return ["out of reach", "", "", ""]
        figures = _format_decimals(coding.metrics.precision, coding.metrics.recall)
        return [f"{coding.share:.0%}", *figures, f"{coding.check_below:.2f}"]

    header = ["Wanted precision", "Coded automatically", "Their precision", "Their recall", "--check-below"]
    rows = [[f"{coding.target_precision:g}", *format_cells(coding)] for coding in evaluation.automatic]
    note = "The share of rows that can go unchecked. Give the last column to tweetcat classify to mark the others."
    return Section("Automatic coding", note, header, rows, text_column_count=0)


def _build_categories_section(evaluation: Evaluation) -> Section:
    f_title = f"F{evaluation.beta:g}"
    rows = [
        [
            category.name,
            f"{category.support:,}",
            f"{category.predicted_count:,}",
            *_format_decimals(category.precision, category.recall, category.f, category.best_f),
            "too rare" if category.too_rare else "",
        ]
        for category in evaluation.categories
    ]
    note = "Rows is how many have the category, and Given how many got it."
    if rare_count := sum(category.too_rare for category in evaluation.categories):
        note += f" Too rare to trust, with fewer than {MIN_RELIABLE_ROWS} rows: {rare_count:,} of {len(rows):,}."
    return Section(
        "Categories", note, ["Category", "Rows", "Given", "Precision", "Recall", f_title, f"Best {f_title}", ""], rows
    )


def _build_curves_section(evaluation: Evaluation) -> Section:
    frequent = [category for category in evaluation.categories if not category.too_rare][:_MAX_CURVES]
    curves = [CurveChart(category.name, category.curve, (category.recall, category.precision)) for category in frequent]
    return Section("Precision against recall", "The commonest categories. The dot is the cut-off.", curves=curves)


def _build_confusions_section(evaluation: Evaluation) -> Section:
    rows = [[pair.missed, pair.predicted_instead, f"{pair.row_count:,}"] for pair in evaluation.confusions]
    note = "Rows in which one category was missed and another wrongly given."
    return Section("Most confused pairs", note, ["Missed", "Given instead", "Rows"], rows, text_column_count=2)


def _build_errors_section(evaluation: Evaluation) -> Section:
    rows = [
        [
            error.id,
            error.text,
            ", ".join(error.true_labels),
            f"{'missed' if error.label in error.true_labels else 'gave'} {error.label}",
            *_format_decimals(error.score),
        ]
        for error in evaluation.misclassifications
    ]
    note = "The surest wrong labels, then the lowest-scored misses. Some may be slips in the labels themselves."
    return Section("Worst mistakes", note, ["Id", "Text", "Labelled", "The model", "Score"], rows, text_column_count=4)
