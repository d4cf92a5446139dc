"""Where work runs: in processes, in threads beside an accelerator, or on a Dask cluster."""
