import uuid

from django.conf import settings
from django.contrib.auth.models import AbstractBaseUser, BaseUserManager, PermissionsMixin
from django.db import models


class OwnPermissions:
    """What Django's manual asks of a user model that does without PermissionsMixin."""

    def has_perm(self, name, obj=None):
        return self.is_staff

    def has_module_perms(self, app_label):
        return self.is_staff


Permissions = PermissionsMixin if settings.USERS_HAVE_GROUPS else OwnPermissions


class Member(AbstractBaseUser, Permissions):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    email = models.EmailField(unique=True)
    is_staff = models.BooleanField(default=False)

    objects = BaseUserManager()

    USERNAME_FIELD = "email"


class Invoice(models.Model):
    owner = models.UUIDField(editable=False)  # Members may be in another database.
    amount = models.DecimalField(max_digits=8, decimal_places=2)
    issued_at = models.DateTimeField()

    def __str__(self):
        return f"Invoice {self.pk}"
