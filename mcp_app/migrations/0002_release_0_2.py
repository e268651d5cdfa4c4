import uuid

import django.core.validators
import django.db.models.deletion
import django.db.models.manager
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import mcp_app.models.base
import mcp_app.models.jobs


class Migration(migrations.Migration):
    dependencies = [
        ("mcp_app", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Change",
            fields=[
                (
                    "tenant",
                    mcp_app.models.base.TenantField(
                        blank=True, db_default="", default="", editable=False, max_length=150
                    ),
                ),
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(auto_now_add=True, db_index=True, verbose_name="time"),
                ),
                ("server", models.CharField(max_length=100)),
                ("user_id", models.CharField(max_length=255)),
                ("component", models.CharField(max_length=255)),
                ("counts", models.JSONField(default=dict)),
                ("incomplete", models.CharField(max_length=255)),
                ("irreversible", models.CharField(max_length=255)),
                ("undoes", models.UUIDField(db_index=True, null=True)),
                ("subjects", models.JSONField(null=True)),
                ("key", models.CharField(max_length=64, null=True, unique=True)),
                ("arguments", models.CharField(max_length=64)),
                ("result", models.TextField()),
            ],
            options={
                "verbose_name": "change",
                "permissions": [
                    ("view_change", "Can view the old and new values of changed rows"),
                    ("undo_change", "Can undo a change"),
                ],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ChangedRow",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("model", models.CharField(max_length=255)),
                ("key", models.CharField(db_index=True, max_length=255)),
                ("op", models.CharField(max_length=6)),
                ("data", models.TextField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Download",
            fields=[
                (
                    "tenant",
                    mcp_app.models.base.TenantField(
                        blank=True, db_default="", default="", editable=False, max_length=150
                    ),
                ),
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("server", models.CharField(max_length=100)),
                ("user_id", models.CharField(max_length=255)),
                ("credential", models.TextField()),
                ("tool", models.CharField(max_length=255)),
                ("call", mcp_app.models.jobs.JSONText(default=dict)),
                ("name", models.CharField(blank=True, max_length=255)),
                ("content_type", models.CharField(blank=True, max_length=255)),
                ("content", models.BinaryField(null=True)),
                ("expires_at", models.DateTimeField(db_index=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="SavedQuery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "tenant",
                    mcp_app.models.base.TenantField(
                        blank=True, db_default="", default="", editable=False, max_length=150
                    ),
                ),
                (
                    "server",
                    models.CharField(default="default", max_length=100, verbose_name="server"),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="The tool's name, such as top_customers.",
                        max_length=64,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Za-z0-9_-]+\\Z", "Use letters, digits, _ and - only."
                            )
                        ],
                        verbose_name="name",
                    ),
                ),
                (
                    "description",
                    models.TextField(
                        help_text="Tell the model what this answers, and when to use it.",
                        verbose_name="description",
                    ),
                ),
                (
                    "sql",
                    models.TextField(
                        help_text="One SELECT. Write a parameter as :since.", verbose_name="SQL"
                    ),
                ),
                (
                    "parameters",
                    models.TextField(
                        blank=True,
                        help_text="One a line, such as “since: date” or “top: integer = 10  # How many”. The types are string, integer, decimal, boolean, date and datetime. “= null” makes one optional.",
                        verbose_name="parameters",
                    ),
                ),
                ("reads", models.JSONField(default=list, editable=False)),
            ],
            options={
                "verbose_name": "saved query",
                "verbose_name_plural": "saved queries",
            },
        ),
        migrations.RenameModel(old_name="Pulse", new_name="Heartbeat"),
        migrations.DeleteModel(
            name="Watch",
        ),
        migrations.AlterModelOptions(
            name="job",
            options={
                "default_permissions": ("view",),
                "permissions": [
                    ("cancel_job", "Can cancel job"),
                    ("view_job_result", "Can view the results of others' jobs"),
                    ("approve_job", "Can approve and reject others' calls"),
                    ("approve_own_job", "Can approve and reject their own calls"),
                ],
                "verbose_name": "job",
                "verbose_name_plural": "jobs",
            },
        ),
        migrations.AlterModelOptions(
            name="token",
            options={
                "base_manager_name": "of_these_users",
                "permissions": [("revoke_token", "Can revoke token")],
                "verbose_name": "token",
                "verbose_name_plural": "tokens",
            },
        ),
        migrations.AlterModelManagers(
            name="token",
            managers=[
                ("objects", django.db.models.manager.Manager()),
                ("of_these_users", django.db.models.manager.Manager()),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="job",
            name="mcp_app_job_slot",
        ),
        migrations.RemoveConstraint(
            model_name="switch",
            name="mcp_app_one_switch",
        ),
        migrations.AddField(
            model_name="auditentry",
            name="change",
            field=models.CharField(
                db_default="", db_index=True, default="", max_length=64, verbose_name="change"
            ),
        ),
        migrations.AddField(
            model_name="auditentry",
            name="count",
            field=models.PositiveIntegerField(db_default=1, default=1, verbose_name="calls"),
        ),
        migrations.AddField(
            model_name="auditentry",
            name="error",
            field=models.TextField(
                db_default="", default="", verbose_name="error that the client got"
            ),
        ),
        migrations.AddField(
            model_name="auditentry",
            name="tenant",
            field=mcp_app.models.base.TenantField(
                blank=True, db_default="", default="", editable=False, max_length=150
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="approval",
            field=mcp_app.models.jobs.JSONText(default=dict),
        ),
        migrations.AddField(
            model_name="job",
            name="tenant",
            field=mcp_app.models.base.TenantField(
                blank=True, db_default="", default="", editable=False, max_length=150
            ),
        ),
        migrations.AddField(
            model_name="session",
            name="tenant",
            field=mcp_app.models.base.TenantField(
                blank=True, db_default="", default="", editable=False, max_length=150
            ),
        ),
        migrations.AddField(
            model_name="switch",
            name="approval",
            field=models.BooleanField(
                db_default=False, default=False, verbose_name="needs approval"
            ),
        ),
        migrations.AddField(
            model_name="switch",
            name="masked",
            field=models.BooleanField(db_default=False, default=False, verbose_name="masked"),
        ),
        migrations.AddField(
            model_name="switch",
            name="tenant",
            field=mcp_app.models.base.TenantField(
                blank=True, db_default="", default="", editable=False, max_length=150
            ),
        ),
        migrations.AddField(
            model_name="token",
            name="tenant",
            field=mcp_app.models.base.TenantField(
                blank=True, db_default="", default="", editable=False, max_length=150
            ),
        ),
        migrations.AddField(
            model_name="token",
            name="user_tenant",
            field=mcp_app.models.base.UserTenantField(
                blank=True, db_default="", default="", editable=False, max_length=150
            ),
        ),
        migrations.AlterField(
            model_name="auditentry",
            name="outcome",
            field=models.CharField(
                choices=[
                    ("ok", "Succeeded"),
                    ("error", "Failed"),
                    ("crashed", "Crashed"),
                    ("refused", "Refused"),
                    ("asked", "Asked a question"),
                    ("cancelled", "Cancelled"),
                    ("lost", "Lost"),
                    ("limited", "Rate-limited"),
                ],
                max_length=10,
                verbose_name="outcome",
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="state",
            field=models.CharField(
                choices=[
                    ("pending", "waiting for approval"),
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
        migrations.AlterField(
            model_name="token",
            name="user",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="mcp_tokens",
                to=settings.AUTH_USER_MODEL,
                verbose_name="user",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                fields=("tenant", "user_id", "slot"), name="mcp_app_job_slot"
            ),
        ),
        migrations.AddConstraint(
            model_name="switch",
            constraint=models.UniqueConstraint(
                fields=("tenant", "server", "key"), name="mcp_app_one_switch"
            ),
        ),
        migrations.AddField(
            model_name="changedrow",
            name="change",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="rows",
                to="mcp_app.change",
            ),
        ),
        migrations.AddConstraint(
            model_name="savedquery",
            constraint=models.UniqueConstraint(
                fields=("tenant", "server", "name"), name="mcp_app_one_query"
            ),
        ),
    ]
