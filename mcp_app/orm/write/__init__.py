"""Creating, changing and deleting records."""
