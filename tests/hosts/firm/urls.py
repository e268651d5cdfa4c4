from django.apps import apps
from django.conf import settings
from django.conf.urls.i18n import i18n_patterns
from django.contrib import admin
from django.urls import include, path

from tests.hosts.firm import views

urlpatterns = [
    path("invoices/<int:pk>/", views.invoice, name="invoice"),
    path("invoices/<int:pk>/waive/", views.waive, name="waive"),
]
if apps.is_installed("django.contrib.admin"):
    urlpatterns += [path("admin/", admin.site.urls)]
if "django.middleware.locale.LocaleMiddleware" in settings.MIDDLEWARE:
    urlpatterns = i18n_patterns(*urlpatterns)
urlpatterns = [path("", include("mcp_app.urls")), *urlpatterns]
