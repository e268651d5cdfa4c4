"""Forgetting what self-registered clients left behind. The host's own rows are the host's."""

from datetime import timedelta

from django.db.models import Exists, OuterRef
from django.utils import timezone
from oauth2_provider.models import get_grant_model

from mcp_app.auth.oauth import RefreshToken
from mcp_app.conf import conf
from mcp_app.models.base import primary
from mcp_app.pages.oauth.clients import GRANT_TYPE, Application
from mcp_app.runtime.transactions import bookkeeping

UNUSED_CLIENT_LIFETIME = timedelta(days=7)
CHUNK = 900


def prune() -> None:
    now = timezone.now()
    codes, tokens = (
        primary(model).filter(application__authorization_grant_type=GRANT_TYPE)
        for model in (get_grant_model(), RefreshToken)
    )
    unused = primary(Application).filter(
        ~Exists(codes.filter(application=OuterRef("pk"))),
        ~Exists(tokens.filter(application=OuterRef("pk"))),
        authorization_grant_type=GRANT_TYPE,
        updated__lt=now - UNUSED_CLIENT_LIFETIME,
    )
    # A spent token is kept for a while, since its return gives a theft away.
    spent = tokens.filter(revoked__lt=now - timedelta(seconds=conf.OAUTH_IDLE_LIFETIME))
    for rows in (codes.filter(expires__lt=now), spent, unused):
        if keys := list(rows.values_list("pk", flat=True)[:CHUNK]):
            with bookkeeping(rows.model):
                rows.filter(pk__in=keys).delete()
