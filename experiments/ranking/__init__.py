"""Reading runs back, and scoring and ordering their configs, for sweeps and reports alike."""
