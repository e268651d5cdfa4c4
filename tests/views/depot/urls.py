from django.contrib.auth.decorators import user_passes_test
from django.urls import include, path
from rest_framework.routers import DefaultRouter

from tests.views.depot import admin, ninja_api, rest, views

router = DefaultRouter()
router.register("parcels", rest.ParcelViewSet)

depot = [
    path("", views.Home.as_view(), name="home"),
    path("parcels/", views.ParcelList.as_view(), name="list"),
    path("parcels/filter/", views.ParcelFilter.as_view(), name="filter"),
    path("parcels/new/", views.ParcelCreate.as_view(), name="create"),
    path("parcels/<int:pk>/", views.ParcelDetail.as_view(), name="detail"),
    path("parcels/<slug:code>/edit/", views.ParcelUpdate.as_view(), name="update"),
    path("parcels/<int:pk>/delete/", views.ParcelDelete.as_view(), name="delete"),
    path("parcels/<int:pk>/claim/", views.claim, name="claim"),
    path("parcels/<int:pk>/note/", views.edit_note, name="note"),
    path("parcels/<int:pk>/items/", views.edit_with_items, name="items"),
    path("parcels/<int:pk>/insure/", views.insure, name="insure"),
    path("claim/", views.Claim.as_view(), name="any-claim"),
    path("count/", views.count, name="count"),
    path("staff/", user_passes_test(lambda u: u.is_staff)(views.Home.as_view()), name="staff"),
]
api = [
    *router.urls,
    path("ping/", rest.Ping.as_view(), name="ping"),
    path("me/", rest.Me.as_view(), name="me"),
    path("weigh/", rest.weigh, name="weigh"),
]
urlpatterns = [
    path("depot/", include((depot, "depot"))),
    path("api/", include((api, "api"))),
    path("ninja/", ninja_api.api.urls),
    path("admin/", admin.site.urls),
]
