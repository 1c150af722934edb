"""Named categories: their statistics, draft matching, the review queue and suggestions."""
