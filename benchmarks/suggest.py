"""What `suggest` proposes for January to March 2022, and what that costs: `python -m benchmarks.suggest`."""

import tomllib
from pathlib import Path

import click

from benchmarks.common import BUILD, data_option, find_month_files, measure_tweetcat, print_table


@click.command()
@data_option
def main(data: Path) -> None:
    BUILD.mkdir(parents=True, exist_ok=True)
    output_path = BUILD / "suggested.toml"
    cost = measure_tweetcat("suggest", *find_month_files(data, "2022-01", "2022-03"), output_path=output_path)
    categories = tomllib.loads(output_path.read_text("utf-8"))["categories"]
    rows = [(name, ", ".join(definition.get("keywords", ())[:4])) for name, definition in categories.items()]
    title = f"Suggestions: {cost.cpu_seconds:.0f} CPU-seconds, {cost.wall_seconds:.0f} s, {cost.peak_megabytes:,.0f} MB"
    print_table(title, ("Name", "First keywords"), rows)


if __name__ == "__main__":
    main()
