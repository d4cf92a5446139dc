"""What a run found: curves, scores, statistics and the folder format."""
