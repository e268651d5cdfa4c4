"""OAuth sign-in, on django-oauth-toolkit's models and validator and oauthlib's grants.

The toolkit's settings are global and belong to the host, so none is changed or relied on for
safety: these endpoints have their own URLs, scopes and rules. Only ``discovery`` serves a project
without the toolkit.
"""
