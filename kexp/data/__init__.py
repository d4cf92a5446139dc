"""From a file to encoded rows: reading, column kinds, splits and encoding."""
