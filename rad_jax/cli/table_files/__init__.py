"""CSV files, workbooks and Parquet files as batches of rows, whose cells are left as they are."""

from rad_jax.cli.table_files.batch import Batch
from rad_jax.cli.table_files.reading import Source, Table, read
from rad_jax.cli.table_files.writing import writer

__all__ = ["Batch", "Source", "Table", "read", "writer"]
