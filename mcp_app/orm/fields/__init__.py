"""The values of model fields, to and from JSON."""
