import itertools
import random
from datetime import timedelta
from decimal import Decimal

from django.contrib.auth.models import Group, Permission, User
from django.core.management import BaseCommand
from django.db import transaction
from django.utils import timezone
from django.utils.text import slugify

from project.shop.models import Customer, Order, OrderLine, Product

CITIES = {
    "DE": ["Berlin", "Hamburg", "Köln", "München"],
    "NL": ["Amsterdam", "Rotterdam", "Utrecht"],
    "IE": ["Cork", "Dublin", "Galway"],
    "FR": ["Lyon", "Nantes", "Paris"],
    "ES": ["Madrid", "Málaga", "Valencia"],
    "IT": ["Bologna", "Milano", "Torino"],
}
NORTH = {"DE", "NL", "IE"}
ADJECTIVES = ["Amber", "Blue", "Copper", "Golden", "Little", "Old", "Red", "Wild"]
NOUNS = ["Anchor", "Door", "Fox", "Harbour", "Lantern", "Mill", "Orchard", "Owl", "Willow"]
TRADES = ["Bakery", "Bistro", "Books", "Café", "Coffee Bar", "Deli", "Hotel", "Workspace"]

# Euros a kilogram.
COFFEES = {
    "Brazil Santos": 17,
    "Colombia Huila": 22,
    "Decaf Peru": 24,
    "Ethiopia Yirgacheffe": 29,
    "Guatemala Antigua": 25,
    "House Espresso": 19,
    "Kenya AA": 33,
    "Sumatra Mandheling": 23,
}
TEAS = {"Assam": 26, "Darjeeling": 58, "Earl Grey": 31, "Rooibos": 21, "Sencha": 47}
# Euros and grams apiece.
EQUIPMENT = {
    "Burr grinder": (389, 7500),
    "Cleaning tablets, 100": (14, 250),
    "Filter papers, 500": (11, 600),
    "French press": (27, 700),
    "Gooseneck kettle": (64, 1100),
    "Milk jug": (13, 220),
    "Scale with timer": (48, 400),
    "Tamper": (22, 380),
}
NOTES = ["Deliver before 8:00.", "Use the back entrance.", "Call on arrival.", "Closed Mondays."]
REP_PERMISSIONS = [
    "view_customer",
    "change_customer",
    "view_product",
    "view_order",
    "add_order",
    "change_order",
    "view_orderline",
    "add_orderline",
]


class Command(BaseCommand):
    help = "Fill an empty shop with made-up customers, products and two years of orders."

    def add_arguments(self, parser):
        parser.add_argument("--password", help="For the users admin, rep and rep_south.")

    @transaction.atomic
    def handle(self, *args, password, **options):
        if Product.objects.exists():
            self.stdout.write(f"Kept the shop's data: {Order.objects.count()} orders.")
            return
        self.random = random.Random(1)
        customers = Customer.objects.bulk_create(self.customers(*self.create_users(password)))
        products = Product.objects.bulk_create(self.products())
        self.create_orders(customers, products, count=1500)
        counts = (
            f"{model.objects.count()} {model._meta.verbose_name_plural}"
            for model in (Customer, Product, Order, OrderLine)
        )
        self.stdout.write(f"Made {', '.join(counts)}.")

    def create_users(self, password):
        def user(name, **flags):
            existing = User.objects.filter(username=name).first()
            return existing or User.objects.create_user(name, password=password, **flags)

        user("admin", is_staff=True, is_superuser=True)
        reps = [user("rep"), user("rep_south")]
        group, _ = Group.objects.get_or_create(name="Sales reps")
        group.permissions.add(*Permission.objects.filter(codename__in=REP_PERMISSIONS))
        group.user_set.add(*reps)
        return reps

    def customers(self, north, south):
        for words in self.random.sample(list(itertools.product(ADJECTIVES, NOUNS, TRADES)), 120):
            name = " ".join(words)
            country = self.random.choice(list(CITIES))
            yield Customer(
                name=name,
                email=f"invoices@{slugify(name)}.example",
                city=self.random.choice(CITIES[country]),
                country=country,
                rep=north if country in NORTH else south,
                credit_notes="Often pays late." if self.random.random() < 0.1 else "",
            )

    def products(self):
        items = [
            (category, f"{name}, {grams} g", Decimal(price * grams) / 1000 + Decimal("0.9"), grams)
            for category, prices in (("coffee", COFFEES), ("tea", TEAS))
            for name, price in prices.items()
            for grams in (250, 500, 1000)
        ]
        items += [("equipment", name, Decimal(p), grams) for name, (p, grams) in EQUIPMENT.items()]
        for number, (category, name, price, grams) in enumerate(items, 101):
            yield Product(
                sku=f"{category[:3].upper()}-{number}",
                name=name,
                category=category,
                price=round(price, 2),
                cost=round(price * self.random.randint(50, 70) / 100, 2),
                grams=grams,
                stock=self.random.randint(0, 400),
            )

    def create_orders(self, customers, products, count):
        now = timezone.now()
        # A few customers order far more than the rest, and trade has been growing.
        weights = [self.random.lognormvariate(0, 0.8) for _ in customers]
        ages = sorted((self.random.triangular(0, 730, 0) for _ in range(count)), reverse=True)
        orders, lines = [], []
        for age, customer in zip(
            ages, self.random.choices(customers, weights, k=count), strict=True
        ):
            order = Order(
                customer=customer,
                status=self.status(age),
                placed_at=(now - timedelta(days=age)).replace(microsecond=0),
                note=self.random.choice(NOTES) if self.random.random() < 0.15 else "",
            )
            for product in self.random.sample(products, self.random.randint(1, 5)):
                lines.append(self.line(order, product))
                order.total += lines[-1].amount
            orders.append(order)
        Order.objects.bulk_create(orders)
        OrderLine.objects.bulk_create(lines)

    def status(self, age):
        if age < 14:
            return self.random.choice(["pending", "paid", "shipped"])
        return self.random.choices(Order.Status.values, weights=[1, 6, 86, 3, 4])[0]

    def line(self, order, product):
        quantities = [1, 1, 2] if product.category == "equipment" else [2, 4, 6, 10, 12, 20, 24]
        quantity = self.random.choice(quantities)
        price = round(product.price * Decimal("0.9"), 2) if quantity >= 20 else product.price
        return OrderLine(order=order, product=product, quantity=quantity, unit_price=price)
