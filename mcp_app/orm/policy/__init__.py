"""The one policy: which models, fields and rows a request can reach."""
