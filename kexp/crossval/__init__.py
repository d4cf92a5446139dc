"""One cross-validation, from a checked table and builder to a `Run`."""
