"""`shoal report`: runs and sweeps, compared on one page."""
