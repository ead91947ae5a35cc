"""Large data: shards, sampled fits, and the one seam to Dask. Small data does not pass through it."""
