from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path

from project.tour import tour

urlpatterns = [
    path("", include("project.shop.urls")),
    path("", include("mcp_app.urls")),
    path("tour/", tour, name="tour"),
    path("accounts/login/", LoginView.as_view(), name="login"),
    path("accounts/logout/", LogoutView.as_view(), name="logout"),
    path("admin/", admin.site.urls),
]
