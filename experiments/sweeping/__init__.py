"""`shoal sweep`: many runs that differ in a few settings."""
