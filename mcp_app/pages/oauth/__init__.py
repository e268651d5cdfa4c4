"""OAuth sign-in: oauthlib judges the requests, and django-oauth-toolkit's tables hold the rows.

The toolkit's settings are global and belong to the host, so none is changed or relied on for
safety: these endpoints have their own URLs, scopes and rules. Only ``discovery`` serves a project
without the toolkit.
"""
