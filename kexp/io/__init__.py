"""Reading tables, writing files whole, and the folders of runs and sweeps."""
