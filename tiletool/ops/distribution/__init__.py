"""How samples are distributed: medians, percentiles, histograms and distinct values, all exact."""
