"""django-oscar's shop and dashboard, and django-oscar-api."""

import copy
from importlib import import_module

import oscar.defaults
from django.apps import apps
from django.urls import include, path

from tests.settings import MIDDLEWARE, TEMPLATES

APPS = [*oscar.INSTALLED_APPS, "sorl.thumbnail", "rest_framework", "oscarapi"]
SETTINGS = {name: value for name, value in vars(oscar.defaults).items() if name.isupper()} | {
    "AUTHENTICATION_BACKENDS": ["oscar.apps.customer.auth_backends.EmailBackend"],
    "HAYSTACK_CONNECTIONS": {
        "default": {"ENGINE": "haystack.backends.simple_backend.SimpleEngine"}
    },
    "MIDDLEWARE": [*MIDDLEWARE, "oscar.apps.basket.middleware.BasketMiddleware"],
    "OSCARAPI_BLOCK_ADMIN_API_ACCESS": False,
    "OSCAR_INITIAL_ORDER_STATUS": "New",
    "OSCAR_ORDER_STATUS_PIPELINE": {"New": ("Sent",), "Sent": ()},
    "TEMPLATES": copy.deepcopy(TEMPLATES),
}
SETTINGS["TEMPLATES"][0]["OPTIONS"]["context_processors"] += [
    "oscar.apps.search.context_processors.search_form",
    "oscar.apps.checkout.context_processors.checkout",
    "oscar.core.context_processors.metadata",
]
NEEDS_MIGRATIONS = False
URL_VALUES = {
    **dict.fromkeys(["slug", "product_slug", "category_slug", "product_class_slug"], "a"),
    **dict.fromkeys(["number", "order_number"], "100"),
    "key": "k",
    "to_key": "k",
    "uidb64": "MQ",
    "token": "a-b",
    "customer:address-change-status": {"action": "default_for_shipping"},
    "category-child-list": {"breadcrumbs": "a"},
    "admin-category-child-list": {"breadcrumbs": "a"},
    "country-detail": {"pk": "GB"},
    "dashboard:user-detail": {"pk": 2},
}
SCRIPTS = {}
# The API's basket calls these writable, and fails for a client that sends them back.
COMPUTED = {"offer_discounts", "voucher_discounts", "currency", "total_tax"} | {
    f"total_{tax}_tax{part}" for tax in ("excl", "incl") for part in ("", "_excl_discounts")
}


def get_urls():
    shop = apps.get_app_config("oscar").urls[0]
    return [
        path("i18n/", include("django.conf.urls.i18n")),
        path("api/", include("oscarapi.urls")),
        path("", include(shop)),
    ]


def includes(name):
    return name not in ("", "set_language")


def seed(root):
    def make(label, **values):
        return apps.get_model(label).objects.create(**values)

    factories = import_module("oscar.test.factories")
    country = factories.CountryFactory(iso_3166_1_a2="GB", is_shipping_country=True)
    kind = make("catalogue.ProductClass", name="A", slug="a")
    kind.attributes.create(name="Weight", code="weight", type="integer")
    product = factories.create_product(title="A", product_class="A", price=10, num_in_stock=9)
    category = apps.get_model("catalogue.Category").add_root(name="A")
    make("catalogue.ProductCategory", product=product, category=category)
    make("catalogue.Option", name="Engraving")
    make("catalogue.AttributeOptionGroup", name="Sizes").options.create(option="Small")
    address = {"first_name": "Ada", "last_name": "King", "line1": "1 Row", "postcode": "N1 9GU"}
    make("address.UserAddress", user=root, country=country, **address)
    baskets = [factories.create_basket(empty=True) for _ in range(3)]
    for basket in baskets:
        basket.owner = root
        basket.add_product(product)
        basket.save()
    shipping = make("order.ShippingAddress", country=country, **address)
    order = factories.create_order("100", baskets[1], root, shipping, status="New")
    baskets[1].submit()
    baskets[2].status = "Saved"
    baskets[2].save()
    order.notes.create(user=root, message="Ring first")
    offer = factories.create_offer(name="A")
    factories.create_offer(name="B", offer_type="Voucher")
    factories.create_voucher()
    factories.VoucherSetFactory(count=1)
    for label in ("offer.ConditionalOffer", "voucher.Voucher", "voucher.VoucherSet"):
        period = {"start_datetime": "2020-01-01T00:00Z", "end_datetime": "2040-01-01T00:00Z"}
        apps.get_model(label).objects.update(**period)
    offer.condition.range.add_product(product)
    factories.create_shipping_weight_band(5, 3)
    make("wishlists.WishList", owner=root, name="Soon", key="k").add(product)
    make("reviews.ProductReview", product=product, user_id=2, score=4, title="Good", body="Yes")
    make("customer.ProductAlert", product=product, user=root, key="k")
    make("communication.Email", user=root, subject="Hello", body_text="Hello")
    make("communication.Notification", recipient=root, subject="Hello", body="Hello")
    make("communication.CommunicationEventType", code="A", name="A")
    make("flatpages.FlatPage", url="/about/", title="About").sites.add(1)
