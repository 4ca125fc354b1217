"""Starting, following and being one of a run's other processes."""
