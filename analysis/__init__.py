"""Statistics, tables and figures: Polars frames in, frames or HTML out."""
