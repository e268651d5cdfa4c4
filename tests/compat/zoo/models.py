"""A model for each package. What the package adds is in ``value``, or in the manager."""

import datetime
import decimal
import enum

import django_fsm
import pydantic
from django.contrib.postgres.fields import ArrayField, HStoreField, IntegerRangeField
from django.db import connection, models
from django.db.models.functions import Upper
from django_countries.fields import CountryField
from django_cte import CTE, with_cte
from django_enum import EnumField
from django_multitenant.mixins import TenantManagerMixin
from django_multitenant.utils import set_current_tenant, unset_current_tenant
from django_pydantic_field import SchemaField
from django_scopes import ScopedManager, scope
from django_sqids import SqidsField
from djmoney.models.fields import MoneyField
from encrypted_fields.fields import EncryptedIntegerField
from encrypted_model_fields.fields import EncryptedCharField
from hashid_field import HashidField
from model_utils.models import SoftDeletableModel
from mptt.models import MPTTModel, TreeForeignKey
from multiselectfield import MultiSelectField
from parler.models import TranslatableModel, TranslatedFields
from phonenumber_field.modelfields import PhoneNumberField
from picklefield.fields import PickledObjectField
from polymorphic.models import PolymorphicModel
from queryable_properties.managers import QueryablePropertiesManager
from queryable_properties.properties import AnnotationProperty
from safedelete.models import SafeDeleteModel
from simple_history.models import HistoricalRecords
from taggit.managers import TaggableManager
from timezone_field import TimeZoneField
from tree_queries.models import TreeNode
from tree_queries.query import TreeQuerySet
from treebeard.mp_tree import MP_Node
from wagtail import blocks
from wagtail.fields import StreamField

urlpatterns = []


class Site(models.Model):
    tenant_field, tenant_value = "id", property(lambda self: self.pk)


def first_site(get_response):
    def middleware(request):
        set_current_tenant(Site(pk=1))
        try:
            with scope(site=1):
                return get_response(request)
        finally:
            unset_current_tenant()

    return middleware


class Owner(models.Model):
    pass


class Owned(models.Model):
    owner = models.ForeignKey(Owner, models.CASCADE, related_name="%(class)s_rows")

    class Meta:
        abstract = True


class Named(Owned):
    value = models.CharField(max_length=20)

    class Meta:
        abstract = True


class Counted(Owned):
    value = models.IntegerField()

    class Meta:
        abstract = True


# Fields


class Country(Owned):
    value = CountryField()


class Countries(Owned):
    value = CountryField(multiple=True)


class Encrypted(Owned):
    value = EncryptedCharField(max_length=20)


class Fernet(Owned):
    value = EncryptedIntegerField()


class Size(enum.Enum):
    SMALL, MEDIUM, LARGE = "s", "m", "l"


class Enumerated(Owned):
    value = EnumField(Size)


class State(Owned):
    value = django_fsm.FSMField(protected=True)


class Hashed(Owned):
    value = HashidField()


class Priced(Owned):
    value = MoneyField(max_digits=10, decimal_places=2, default_currency="USD")


class Selected(Owned):
    value = MultiSelectField(choices=[(key, key) for key in ("red", "dark_red", "blue")])


class Phone(Owned):
    value = PhoneNumberField()


class Pickled(Owned):
    value = PickledObjectField()


class Parcel(pydantic.BaseModel):
    sent: datetime.date
    weight: decimal.Decimal


class Typed(Owned):
    value = SchemaField(Parcel)


class Squid(Owned):
    value = SqidsField(real_field_name="id")


class Tagged(Owned):
    value = TaggableManager()


class Zoned(Owned):
    value = TimeZoneField()


class Streamed(Owned):
    value = StreamField([("text", blocks.CharBlock())])


if connection.vendor == "postgresql":

    class Ranged(Owned):
        value = IntegerRangeField()

    class PairsField(HStoreField):
        """A subclass must be treated as its parent is."""

    class Paired(Owned):
        value = PairsField()

    class Listed(Owned):
        value = ArrayField(models.IntegerField())


# Managers and querysets


class Cached(Counted):
    pass


class Common(Counted):
    @classmethod
    def small(cls, request):
        rows = CTE(cls.objects.filter(value__lt=100))
        return with_cte(rows, select=rows)


class Translated(Named):
    pass


class Parlered(TranslatableModel, Owned):
    translations = TranslatedFields(value=models.CharField(max_length=20))


class Animal(PolymorphicModel, Owned):
    @property
    def value(self):
        return "animal"


class Dog(Animal):
    @property
    def value(self):
        return "dog"


class Queryable(Owned):
    name = models.CharField(max_length=20)
    value = AnnotationProperty(Upper("name"))
    objects = QueryablePropertiesManager()


class SafeDeleted(SafeDeleteModel, Counted):
    pass


class SoftDeleted(SoftDeletableModel, Counted):
    class Meta:
        default_manager_name = "available_objects"


class Scoped(Counted):
    site = models.ForeignKey(Site, models.CASCADE)
    objects = ScopedManager(site="site")


class TenantManager(TenantManagerMixin, models.Manager):
    pass


class Tenanted(Counted):
    site = models.ForeignKey(Site, models.CASCADE)
    tenant_field = "site_id"
    objects = TenantManager()


class Recorded(Counted):
    history = HistoricalRecords()


class Nested(MPTTModel, Counted):
    parent = TreeForeignKey("self", models.CASCADE, null=True)


class Pathed(MP_Node, Counted):
    pass


class Recursive(TreeNode, Counted):
    objects = TreeQuerySet.as_manager(with_tree_fields=True)


# Permission backends


class Guarded(Counted):
    pass


class Ruled(Counted):
    pass
