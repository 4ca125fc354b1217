"""`scale`: where a config stops scaling, measured here and forecast beyond."""
