import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import mcp_app.models.jobs
import mcp_app.models.sessions


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("topic", models.CharField(db_index=True, max_length=32)),
                ("payload", models.TextField()),
                ("origin", models.CharField(max_length=32)),
                (
                    "created_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Pulse",
            fields=[
                ("id", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("run", models.PositiveIntegerField(default=0)),
                ("beat_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("report", mcp_app.models.jobs.JSONText(default=dict)),
                ("sealed", models.BooleanField(default=False)),
                ("verdict", models.CharField(blank=True, max_length=10)),
                ("detail", models.TextField(blank=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Receipt",
            fields=[
                ("id", models.CharField(max_length=32, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=mcp_app.models.sessions.unguessable_id,
                        max_length=32,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("server", models.CharField(max_length=100)),
                ("user_id", models.CharField(db_index=True, max_length=255)),
                ("revision", models.CharField(blank=True, max_length=10)),
                ("client", models.CharField(blank=True, max_length=100)),
                ("capabilities", models.JSONField(default=dict)),
                ("log_level", models.CharField(default="info", max_length=10)),
                ("subscriptions", models.JSONField(default=dict)),
                ("listener", models.CharField(blank=True, max_length=32)),
                (
                    "last_used_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Watch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("prefix", models.CharField(max_length=200)),
                ("expires_at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(db_index=True, verbose_name="time")),
                ("server", models.CharField(max_length=100, verbose_name="server")),
                ("user_id", models.CharField(max_length=255, verbose_name="user key")),
                ("username", models.CharField(max_length=255, verbose_name="user")),
                ("credential", models.CharField(max_length=255, verbose_name="token")),
                ("client", models.CharField(max_length=100, verbose_name="client")),
                ("component", models.CharField(max_length=255, verbose_name="component")),
                ("arguments", models.TextField(verbose_name="arguments")),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("ok", "Succeeded"),
                            ("error", "Failed"),
                            ("crashed", "Crashed"),
                            ("refused", "Refused"),
                            ("asked", "Asked a question"),
                            ("cancelled", "Cancelled"),
                        ],
                        max_length=10,
                        verbose_name="outcome",
                    ),
                ),
                ("detail", models.CharField(max_length=255, verbose_name="detail")),
                ("wrote", models.BooleanField(verbose_name="changed data")),
                ("duration", models.FloatField(verbose_name="duration in milliseconds")),
            ],
            options={
                "verbose_name": "audit entry",
                "verbose_name_plural": "audit log",
                "default_permissions": ("view",),
                "indexes": [
                    models.Index(
                        fields=["component", "created_at"], name="mcp_app_audit_component"
                    ),
                    models.Index(fields=["username", "created_at"], name="mcp_app_audit_username"),
                    models.Index(fields=["outcome", "created_at"], name="mcp_app_audit_outcome"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Overview",
            fields=[],
            options={
                "verbose_name": "overview",
                "verbose_name_plural": "overview",
                "proxy": True,
                "default_permissions": ("view",),
                "indexes": [],
                "constraints": [],
            },
            bases=("mcp_app.auditentry",),
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=mcp_app.models.jobs.job_id,
                        max_length=32,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("server", models.CharField(max_length=100, verbose_name="server")),
                ("tool", models.CharField(max_length=255, verbose_name="tool")),
                ("user_id", models.CharField(max_length=255)),
                ("username", models.CharField(max_length=255, verbose_name="user")),
                ("credential", models.TextField(verbose_name="credential")),
                ("slot", models.PositiveIntegerField(null=True)),
                ("call", mcp_app.models.jobs.JSONText(default=dict)),
                ("audience", mcp_app.models.jobs.JSONText(default=dict)),
                ("questions", mcp_app.models.jobs.JSONText(default=dict)),
                ("answers", mcp_app.models.jobs.JSONText(default=dict)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "queued"),
                            ("running", "running"),
                            ("waiting", "waiting for an answer"),
                            ("succeeded", "succeeded"),
                            ("failed", "failed"),
                            ("cancelled", "cancelled"),
                        ],
                        default="queued",
                        max_length=10,
                        verbose_name="state",
                    ),
                ),
                ("runs", models.PositiveIntegerField(default=0, verbose_name="runs")),
                ("spare_runs", models.PositiveSmallIntegerField(default=0)),
                ("report", mcp_app.models.jobs.JSONText(default=dict)),
                ("outcome", mcp_app.models.jobs.JSONText(default=dict)),
                ("detail", models.TextField(blank=True, verbose_name="detail")),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="created"),
                ),
                (
                    "updated_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="updated"),
                ),
                ("retention", models.FloatField()),
                ("due_at", models.DateTimeField(db_index=True)),
            ],
            options={
                "verbose_name": "job",
                "verbose_name_plural": "jobs",
                "permissions": [
                    ("cancel_job", "Can cancel job"),
                    ("view_job_result", "Can view the results of others' jobs"),
                ],
                "default_permissions": ("view",),
                "constraints": [
                    models.UniqueConstraint(fields=("user_id", "slot"), name="mcp_app_job_slot")
                ],
            },
        ),
        migrations.CreateModel(
            name="Switch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("server", models.CharField(max_length=100, verbose_name="server")),
                ("key", models.CharField(max_length=255, verbose_name="component")),
                ("enabled", models.BooleanField(null=True, verbose_name="switched on")),
                (
                    "groups",
                    models.JSONField(blank=True, default=list, verbose_name="only for groups"),
                ),
                ("description", models.TextField(blank=True, verbose_name="description")),
            ],
            options={
                "verbose_name": "component",
                "verbose_name_plural": "components",
                "permissions": [
                    ("switch_component", "Can switch components on and off"),
                    ("restrict_component", "Can restrict components to groups"),
                    ("reword_component", "Can reword descriptions of components"),
                    ("try_component", "Can try components"),
                    ("switch_read_only", "Can make a server read-only and writable"),
                ],
                "default_permissions": ("view",),
                "constraints": [
                    models.UniqueConstraint(fields=("server", "key"), name="mcp_app_one_switch")
                ],
            },
        ),
        migrations.CreateModel(
            name="ViewAs",
            fields=[],
            options={
                "verbose_name": "view as",
                "verbose_name_plural": "view as",
                "proxy": True,
                "default_permissions": (),
                "indexes": [],
                "constraints": [],
            },
            bases=("mcp_app.switch",),
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=100, verbose_name="name")),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                (
                    "hint",
                    models.CharField(editable=False, max_length=12, verbose_name="starts with"),
                ),
                ("read_only", models.BooleanField(default=False, verbose_name="read-only")),
                (
                    "components",
                    models.JSONField(blank=True, default=list, verbose_name="limited to"),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, editable=False, verbose_name="created"
                    ),
                ),
                ("expires_at", models.DateTimeField(blank=True, null=True, verbose_name="expires")),
                (
                    "revoked_at",
                    models.DateTimeField(editable=False, null=True, verbose_name="revoked"),
                ),
                (
                    "last_used_at",
                    models.DateTimeField(editable=False, null=True, verbose_name="last used"),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="mcp_tokens",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="user",
                    ),
                ),
            ],
            options={
                "verbose_name": "token",
                "verbose_name_plural": "tokens",
                "permissions": [("revoke_token", "Can revoke token")],
            },
        ),
    ]
