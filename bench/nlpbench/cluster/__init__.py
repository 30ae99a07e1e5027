"""Runs a suite on a Dask cluster. Nothing here is imported without `--scheduler`."""
