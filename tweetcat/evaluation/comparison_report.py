"""A comparison, laid out as the paper's Tables 2, 3 and 4."""

from collections.abc import Mapping

from tweetcat.evaluation.comparison import Comparison, DatasetResults, Result
from tweetcat.evaluation.methods import CLASSIFIERS, SVMS, TWEETCAT_METHODS, Method
from tweetcat.evaluation.report import Bar, BarChart, Section, StudyReport

_REDUCTIONS = {
    "df": "Terms found in at most {} documents were dropped",
    "mi": "Each category kept its best {} terms by mutual information",
    "bns": "Each category kept its best {} terms by BNS",
}


def build_comparison_report(comparison: Comparison) -> StudyReport:
    classifiers_note = (
        "The ordinary TF-IDF SVM weights test documents too; the paper's SVM counts each of their terms as 1."
    )
    weightings_note = "Each weighting feeds the paper's SVMs, which give a category where their value is positive."
    sections = [
        _build_datasets_section(comparison),
        _build_methods_section(comparison, "Table 3. Classifiers", classifiers_note, CLASSIFIERS | TWEETCAT_METHODS),
        _build_methods_section(comparison, "Table 4. Weightings", weightings_note, SVMS | TWEETCAT_METHODS),
    ]
    return StudyReport("Comparison of methods", _build_summary(comparison), sections)


def _build_summary(comparison: Comparison) -> list[str]:
    protocol = f"the mean ± the standard deviation over {comparison.splits} random 70/30 splits"
    if comparison.splits == 1:
        protocol = "with the earliest 70% as training rows" if comparison.by_time else "on one random 70/30 split"
    lines = [
        f"Micro-F{comparison.beta:g}, {protocol}. Every method has the same rows.",
        "“Best” is the F that moving the threshold would have reached in hindsight.",
    ]
    if comparison.min_precision:
        lines.append(f"Tuned thresholds aim at a precision of {comparison.min_precision:g}.")
    if comparison.reduce:
        kind, m = comparison.reduce
        lines.append(_REDUCTIONS[kind].format(m) + ", except by tweetcat's own methods.")
    return lines


def _build_datasets_section(comparison: Comparison) -> Section:
    header = ["Data set", "Documents", "Categories", "Words", "Labels", "Term frequency", "Tested"]
    rows = [
        [
            dataset.name,
            f"{dataset.documents:,}",
            f"{dataset.categories:,}",
            *(
                f"{mean:.2f}"
                for mean in (dataset.words_per_document, dataset.categories_per_document, dataset.term_frequency)
            ),
            f"{dataset.tested_per_split:,.0f}",
        ]
        for dataset in comparison.datasets
    ]
    note = "Words, labels and term frequency are means per document. Tested is the mean number of test rows."
    return Section("Table 2. Data", note, header, rows)


def _build_methods_section(comparison: Comparison, title: str, note: str, methods: Mapping[str, Method]) -> Section:
    datasets = comparison.datasets
    titles = {name: method.title for name, method in methods.items() if name in datasets[0].methods}
    measure, header = f"F{comparison.beta:g}", ["Method"]
    for dataset in datasets:
        header += [f"{dataset.name} {measure}" if len(datasets) > 1 else measure, "Precision", "Recall", "Best"]
    rows = [
        [titles[name], *(cell for dataset in datasets for cell in _format_cells(dataset.methods[name]))]
        for name in titles
    ]
    return Section(
        title, note, header, rows, bar_charts=[_build_chart(dataset, titles, measure) for dataset in datasets]
    )


def _format_cells(result: Result) -> list[str]:
    deviation = "" if result.f_spread is None else f" ± {result.f_spread:.3f}"
    return [f"{result.f:.3f}{deviation}", f"{result.precision:.3f}", f"{result.recall:.3f}", f"{result.best_f:.3f}"]


def _build_chart(dataset: DatasetResults, titles: Mapping[str, str], measure: str) -> BarChart:
    bars = [
        Bar(titles[name], dataset.methods[name].f, dataset.methods[name].f_by_split, name in TWEETCAT_METHODS)
        for name in titles
    ]
    return BarChart(f"{dataset.name}: {measure}, with a dot for each split", sorted(bars, key=lambda bar: -bar.value))
