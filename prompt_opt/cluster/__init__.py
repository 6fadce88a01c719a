"""All that knows of Dask: data in partitions on workers, lazy predictions, and tasks."""
