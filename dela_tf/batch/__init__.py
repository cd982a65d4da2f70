"""Tags whole files, and folders of shards in one process or on a Dask cluster."""
