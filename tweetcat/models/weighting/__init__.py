"""Terms, term statistics, and the weightings computed from them."""
