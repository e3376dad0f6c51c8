"""The Dask graphs that read, combine, accumulate and merge, on threads or on a cluster."""
