from django.urls import path
from rest_framework.routers import SimpleRouter

from project.shop import api, views

router = SimpleRouter()
router.register("api/products", api.ProductViewSet)

app_name = "shop"
urlpatterns = [
    path("", views.Dashboard.as_view(), name="dashboard"),
    path("search/", views.search, name="search"),
    path("orders/", views.OrderList.as_view(), name="order-list"),
    path("orders/new/", views.PlaceOrder.as_view(), name="place-order"),
    path("orders/<int:pk>/", views.OrderDetail.as_view(), name="order-detail"),
    path("orders/<int:pk>/refund/", views.refund, name="refund"),
    path("orders/<int:year>-<int:month>.csv", views.orders_csv, name="orders-csv"),
    path("customers/", views.CustomerList.as_view(), name="customer-list"),
    path("customers/<int:pk>/", views.CustomerDetail.as_view(), name="customer-detail"),
    path("customers/<int:pk>/edit/", views.CustomerUpdate.as_view(), name="customer-update"),
    path("stock/below/<int:below>/", views.low_stock, name="low-stock"),
    *router.urls,
]
