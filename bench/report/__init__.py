"""One page of plots from the JSON of heed-bench and scripts/compare. scripts/report runs it."""
