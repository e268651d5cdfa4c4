import django_filters
from django.http import JsonResponse
from django.urls import path
from django_filters.views import FilterView

from tests.views.depot.models import Carrier, Parcel


def listing(filters):
    class Listing(FilterView):
        filterset_class = filters

        def render_to_response(self, context):
            return JsonResponse({"codes": [parcel.code for parcel in context["object_list"]]})

    return Listing.as_view()


def test_describing_a_filter_leaves_it_as_it_was(offer, mount, parcel, client):
    def carriers(request):
        return Carrier.objects.none() if request else Carrier.objects.all()

    class Filters(django_filters.FilterSet):
        carrier = django_filters.ModelChoiceFilter(queryset=carriers)

        class Meta:
            model, fields = Parcel, []

    mount(path("", listing(Filters), name="list"))
    assert offer("list").properties["carrier"]["type"] == "integer"
    assert client.get("/", {"carrier": parcel.carrier_id}).json() == {"codes": []}


def test_filter_that_is_left_out_does_not_filter(offer, parcel):
    class Filters(django_filters.FilterSet):
        insured = django_filters.BooleanFilter(initial=False)

        class Meta:
            model, fields = Parcel, ["code"]

    tool = offer(listing(Filters))
    assert tool().data == tool(code="p-1").data == {"codes": ["p-1"]}
    assert "default" not in tool.properties["insured"]
