"""Where jobs run: here, on threads, in helper processes or on a Dask cluster."""
