"""A first ``mcp.py``, for ``manage.py mcp init``. It guesses, so it errs toward showing less."""
