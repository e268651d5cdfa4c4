from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mcp_app", "0001_initial"),
    ]

    operations = [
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
    ]
