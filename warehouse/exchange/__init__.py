"""Moving runs between warehouses: export files, loading them, and merging. Nothing here needs Polars."""
