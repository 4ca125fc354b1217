"""`shoal train`, and the one loop that trains both single runs and sweeps."""
