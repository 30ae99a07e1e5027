"""Bootstrap confidence intervals, paired tests and quantiles, on plain arrays."""
