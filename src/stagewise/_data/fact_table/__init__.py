"""Write and read the table of `facts --out`, which states where each fact lies."""
