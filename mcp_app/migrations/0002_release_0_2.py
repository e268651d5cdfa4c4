import mcp_app.models.base
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mcp_app", "0001_initial"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="auditentry",
            options={
                "default_permissions": ("view",),
                "permissions": [("view_changed_values", "Can view the values that calls changed")],
                "verbose_name": "audit entry",
                "verbose_name_plural": "audit log",
            },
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
        migrations.AddConstraint(
            model_name="switch",
            constraint=models.UniqueConstraint(
                fields=("tenant", "server", "key"), name="mcp_app_one_switch"
            ),
        ),
    ]
