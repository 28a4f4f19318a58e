"""The report's figures, as dictionaries in Plotly's format."""
