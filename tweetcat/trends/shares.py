"""Each category's share of the posts in each period and group, from batches of scores."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from tweetcat.errors import InputError
from tweetcat.trends.breakdown import Cell
from tweetcat.trends.inference import MIN_CODED_POSTS, Basis, CodedSample, PeriodScores, estimate_periods

#: The limits on periods times groups, and on that times categories.
MAX_CELLS, MAX_SHARES = 50_000, 2_000_000


class Share(msgspec.Struct, gc=False):
    """A fraction of the `posts` of one period and group, with its 95% interval."""

    period: str
    category: str
    posts: int
    share: float
    #: The bounds are None where `basis` is `model only`, since nothing has measured the model's error.
    low: float | None
    high: float | None
    basis: Basis
    #: The number of these posts that are in the coded random sample.
    coded: int
    group: str | None = None


@dataclass
class _CellSums:
    """By category: the sums of the scores and of their squares, and the positives among posts with known labels."""

    scores: np.ndarray
    squares: np.ndarray
    known_positives: np.ndarray
    scored_count: int = 0
    known_count: int = 0
    index: int = field(kw_only=True)


class ShareEstimator:
    """Add every post, then the coded random sample, and call `shares`. It keeps only sums and the sample.

    Each post is in one cell. That is a period, which is any text, or a `Cell` of a period and a group. A post
    whose cell is None is not counted, but if it is coded it helps to measure the model's overall error.

    >>> estimator = ShareEstimator(["golf"])
    >>> estimator.add(["May", "May"], np.array([[0.75], [0.25]]))
    >>> [(share.period, share.posts, share.share, share.low, share.basis) for share in estimator.shares()]
    [('May', 2, 0.5, None, 'model only')]
    """

    def __init__(self, categories: Sequence[str]) -> None:
        self.categories = list(categories)
        self._columns = {name: column for column, name in enumerate(categories)}
        self._cells: dict[Cell, _CellSums] = {}
        self._samples: defaultdict[str, list[tuple[int, float, bool, float]]] = defaultdict(list)

    def add(self, cells: Sequence[str | Cell | None], scores: np.ndarray) -> None:
        """Add posts, coded or not. `scores` has the shape (posts, categories)."""
        for sums, rows in self._group_by_cell(cells, scores):
            sums.scored_count += len(rows)
            sums.scores += rows.sum(axis=0)
            sums.squares += (rows**2).sum(axis=0)

    def add_known(self, cells: Sequence[str | Cell | None], truths: np.ndarray) -> None:
        """Use instead of `add` for posts with known labels that the sample does not represent."""
        for sums, rows in self._group_by_cell(cells, truths):
            sums.known_count += len(rows)
            sums.known_positives += rows.sum(axis=0)

    def add_coded(
        self, cell: str | Cell | None, scores: np.ndarray, verdicts: Mapping[str, bool], weight: float = 1.0
    ) -> None:
        """Add a post of the random sample. It must also be passed to `add`, and must not be a training post.

        `weight` is proportional to the inverse of its inclusion probability.
        """
        index = -1 if cell is None else self._get_sums(cell).index
        for name in verdicts.keys() & self._columns.keys():
            self._samples[name].append((index, float(scores[self._columns[name]]), verdicts[name], weight))

    def shares(self) -> list[Share]:
        """Return the shares, ordered by period, then by group and then by category."""
        shares = [share for name in self.categories for share in self._estimate_category(name)]
        return sorted(shares, key=lambda share: (share.period, share.group or ""))

    def _estimate_category(self, category: str) -> list[Share]:
        column = self._columns[category]
        indices, *arrays = np.array(self._samples[category], float).reshape(-1, 4).T
        sample = CodedSample(indices.astype(int), *arrays)
        coded_counts = Counter(sample.periods.tolist())
        estimates = estimate_periods([_compute_period_scores(sums, column) for sums in self._cells.values()], sample)
        shares = []
        for (cell, sums), (*fractions, basis) in zip(self._cells.items(), estimates, strict=True):
            if posts := sums.scored_count + sums.known_count:
                known_positives = float(sums.known_positives[column])
                share, low, high = ((known_positives + sums.scored_count * value) / posts for value in fractions)
                bounds: tuple[float | None, float | None] = (None, None) if basis == "model only" else (low, high)
                shares.append(
                    Share(cell.period, category, posts, share, *bounds, basis, coded_counts[sums.index], cell.group)
                )
        return shares

    def _group_by_cell(
        self, cells: Sequence[str | Cell | None], values: np.ndarray
    ) -> list[tuple[_CellSums, np.ndarray]]:
        rows = defaultdict(list)
        for row, cell in enumerate(cells):
            rows[cell].append(row)
        return [
            (self._get_sums(cell), values[indices].astype(float)) for cell, indices in rows.items() if cell is not None
        ]

    def _get_sums(self, cell: str | Cell) -> _CellSums:
        cell = Cell(cell) if isinstance(cell, str) else cell
        if cell not in self._cells:
            if len(self._cells) == MAX_CELLS:
                raise InputError(f"The posts fall into over {MAX_CELLS:,} periods or groups. Choose larger ones.")
            if (len(self._cells) + 1) * len(self.categories) > MAX_SHARES:
                raise InputError(
                    f"The table would have over {MAX_SHARES:,} rows. Choose larger periods or groups, or a --category."
                )
            self._cells[cell] = _CellSums(*np.zeros((3, len(self.categories))), index=len(self._cells))
        return self._cells[cell]


def _compute_period_scores(sums: _CellSums, column: int) -> PeriodScores:
    mean, square = (float(total[column]) / max(sums.scored_count, 1) for total in (sums.scores, sums.squares))
    return PeriodScores(sums.scored_count, min(mean, 1.0), max(square - mean**2, 0.0))


def list_caveats(shares: Sequence[Share]) -> list[str]:
    """Return a note for each assumption behind these shares."""
    notes = []
    categories = {share.category for share in shares}
    if uncorrected := {share.category for share in shares if share.basis == "model only"}:
        scope = "" if uncorrected == categories else f" for {len(uncorrected):,} of the {len(categories):,} categories"
        notes.append(
            f"No random sample has been coded{scope}, so the estimate leaves out the model's error and has no "
            f"interval. To get one, check {MIN_CODED_POSTS} posts chosen at random for the category."
        )
    if pooled := {(share.period, share.group) for share in shares if share.basis == "overall sample"}:
        cells = {(share.period, share.group) for share in shares}
        unit = "periods" if all(group is None for _, group in cells) else "groups"
        notes.append(
            f"Fewer than {MIN_CODED_POSTS} posts are coded in {len(pooled):,} of the {len(cells):,} {unit}. "
            "Their intervals assume that the model errs there as it does on the whole sample."
        )
    return notes
