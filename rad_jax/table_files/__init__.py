"""CSV and Parquet files as batches of rows. A CSV's cells stay text, for `Detector` to read."""

from rad_jax.table_files.reading import batches
from rad_jax.table_files.writing import writer

__all__ = ["batches", "writer"]
