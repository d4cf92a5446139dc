"""One builder and arrays in, histories and weights out."""
