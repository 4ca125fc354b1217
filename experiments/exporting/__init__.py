"""Writing a policy as a file that runs without Shoal."""
