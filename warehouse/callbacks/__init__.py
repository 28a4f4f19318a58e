"""Thin callbacks around the recorder. Each module needs its own library, and only that."""
