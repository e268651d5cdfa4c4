"""A user model with a UUID for its key, an address for its name, and no groups."""
