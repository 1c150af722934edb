"""`tweetcat compare` and `tweetcat evaluate`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from tweetcat.errors import SettingsError
from tweetcat.io.files import STDIN, find_files
from tweetcat.io.files.flags import input_options, pop_read_options
from tweetcat.io.files.writing import open_output
from tweetcat.settings import load_settings
from tweetcat.settings.flags import (
    combine_options,
    config_option,
    hashtags_option,
    language_option,
    learning_options,
    llm_options,
    semantic_options,
    tuning_options,
)

if TYPE_CHECKING:
    from tweetcat.evaluation.report import StudyReport

_DEFAULT_M = {"df": 2, "mi": 300, "bns": 300}

_study_options = combine_options(
    click.argument("paths", metavar="FILE...", nargs=-1, required=True),
    click.option(
        "--json", "json_path", type=Path, metavar="FILE", help="Write the figures here; - is standard output."
    ),
    click.option("--html", "html_path", type=Path, metavar="FILE", help="Write a report with plots here."),
    click.option("--sample", type=click.IntRange(1), metavar="N", help="Use this many rows, drawn at random."),
)
_data_options = combine_options(language_option, hashtags_option, config_option, input_options)


def _parse_reduction(_context: click.Context, _parameter: click.Parameter, value: str | None) -> tuple[str, int] | None:
    if value is None:
        return None
    if not (match := re.fullmatch(r"(df|mi|bns)(?::([1-9][0-9]{0,8}))?", value)):
        raise click.BadParameter("expected df, mi or bns with an optional positive integer, such as mi:100.")
    return match[1], int(match[2] or _DEFAULT_M[match[1]])


@click.command()
@_study_options
@click.option("--splits", type=click.IntRange(1, 1000), default=10, metavar="N", help="Random splits.  [default: 10]")
@click.option("--by-time", is_flag=True, help="Make one split, with the earliest 70% as training rows.")
@click.option("--variant", type=click.Choice(["ht", "rmht"]), help="Run only one of the two hashtag data sets.")
@click.option("--only", metavar="A,B,C", help="Run only these methods, such as flwcd,tfidf,knn,text.")
@click.option("--method", type=click.Choice(["semantic"]), help="Also run this method, which needs its encoder.")
@click.option(
    "--reduce",
    callback=_parse_reduction,
    metavar="HOW[:M]",
    help="df drops terms in at most M (2) documents; mi and bns keep each category's best M (300).",
)
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Splits run at once.  [default: the cores, up to 4]")
@tuning_options
@_data_options
def compare(
    paths: tuple[str, ...],
    json_path: Path | None,
    html_path: Path | None,
    sample: int | None,
    splits: int,
    by_time: bool,
    variant: str | None,
    only: str | None,
    reduce: tuple[str, int] | None,
    jobs: int | None,
    **flags: Any,
) -> None:
    """Run the paper's study on FILE..., and print its Tables 2, 3 and 4 with the `text` method beside them.

    Labels come from --label-column, or else from hashtags, both left in the text (HT) and cut out (RMHT).

    \b
    tweetcat compare survey.xlsx --label-column code --html report.html
    tweetcat compare posts.jsonl.gz --sample 5000 --max-categories 50
    """
    from tweetcat.evaluation.comparison import Protocol
    from tweetcat.evaluation.comparison_report import build_comparison_report
    from tweetcat.evaluation.methods import parse_methods
    from tweetcat.evaluation.studies import StudyInput, run_comparison
    from tweetcat.models.categories.hashtags import make_fit_options
    from tweetcat.models.threads import count_usable_cores

    files, options = find_files(paths), pop_read_options(flags)
    _check_outputs(files, json_path, html_path)
    settings = load_settings(**flags)
    protocol = Protocol(make_fit_options(settings), parse_methods(only, settings.method), splits, by_time, reduce)
    comparison = run_comparison(
        StudyInput(files, options, settings, sample), protocol, variant, jobs or min(count_usable_cores(), 4)
    )
    _write_reports(comparison, build_comparison_report(comparison), json_path, html_path)


@click.command()
@_study_options
@click.option(
    "--model",
    "model_paths",
    multiple=True,
    metavar="DIR",
    help="A directory that `tweetcat train` wrote. Give two to compare them, or none to cross-validate.",
)
@click.option("--folds", type=click.IntRange(2, 20), metavar="N", help="Of cross-validation.  [default: 5]")
@click.option(
    "--precision",
    "precisions",
    type=click.FloatRange(0, 1, min_open=True),
    multiple=True,
    metavar="P",
    help="Say what share can be coded automatically at this precision.  [default: 0.8, 0.9, 0.95]",
)
@learning_options
@semantic_options
@llm_options
@_data_options
def evaluate(
    paths: tuple[str, ...],
    json_path: Path | None,
    html_path: Path | None,
    sample: int | None,
    model_paths: tuple[str, ...],
    folds: int | None,
    precisions: tuple[float, ...],
    **flags: Any,
) -> None:
    """Report how well a model labels the rows of FILE..., overall and by category, and where it goes wrong.

    Without --model, or with one that was trained on these rows, they are cross-validated. A stored model
    keeps its cut-off: with it, --optimize and --min-precision only choose what is reported.

    \b
    tweetcat evaluate survey.xlsx --label-column code --optimize f1 --html report.html
    tweetcat evaluate next-month.jsonl.gz --model model
    tweetcat evaluate wave2.xlsx --model old --model new
    """
    from tweetcat.evaluation import studies
    from tweetcat.evaluation.evaluation_report import build_evaluation_report
    from tweetcat.evaluation.paired_report import build_paired_report
    from tweetcat.storage import load_model

    if len(model_paths) > 2:
        raise click.UsageError("Give --model once, or twice to compare two models.")
    files, options = find_files(paths), pop_read_options(flags)
    _check_outputs(files, json_path, html_path)
    models, settings = list(map(load_model, model_paths)), load_settings(**flags)
    if models and any(flags[name] for name in ("method", "hashtags", "max_categories", "distill", "llm_url")):
        raise SettingsError("A model has its own method and categories. Leave out --model, or the flags for those.")
    source = studies.StudyInput(files, options, settings, sample)
    if not flags["hashtags"]:
        source = source.prepare_evaluation(models)
    beta, fold_count = (settings if flags["optimize"] else source.settings).beta, folds or studies.DEFAULT_FOLD_COUNT
    if len(models) == 2:
        if precisions:
            raise SettingsError("--precision is for one model. Leave it out, or give only one --model.")
        paired = studies.run_paired_evaluation(source, model_paths, models, fold_count, beta)
        _write_reports(paired, build_paired_report(paired), json_path, html_path)
    else:
        targets = [*(precisions or studies.DEFAULT_PRECISIONS), *filter(None, [settings.min_precision])]
        evaluation = studies.run_evaluation(source, next(iter(models), None), fold_count, beta, targets)
        _write_reports(evaluation, build_evaluation_report(evaluation), json_path, html_path)


def _check_outputs(files: list[Path], *outputs: Path | None) -> None:
    """Validate the output paths before the study runs, so that it cannot fail at the end or overwrite an input."""
    output_paths = [output for output in outputs if output]
    if len(set(output_paths)) < len(output_paths):
        raise SettingsError("--json and --html need different files.")
    for output in output_paths:
        if output.is_dir() or not output.parent.is_dir():
            raise SettingsError(f"Cannot write {output}. Name a file in a directory that exists.")
        if output.is_file() and any(path != STDIN and output.samefile(path) for path in files):
            raise SettingsError(f"{output} is an input file. Choose another name for the report.")


def _write_reports(
    results: msgspec.Struct, report: "StudyReport", json_path: Path | None, html_path: Path | None
) -> None:
    from tweetcat.evaluation.report import render_html, render_text

    if json_path:
        _write_output(json_path, msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    if html_path:
        _write_output(html_path, render_html(report).encode())
    click.echo(render_text(report), err=STDIN in (json_path, html_path))


def _write_output(path: Path, content: bytes) -> None:
    with open_output(None if path == STDIN else path) as file:
        file.write(content)
