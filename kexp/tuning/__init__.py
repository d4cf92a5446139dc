"""Sweeps: oracles, the trial journal, pruning and workers."""
