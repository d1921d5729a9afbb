"""An analysis in words, charts and one HTML page. Nothing here computes a figure."""
