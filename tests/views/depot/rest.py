import django_filters
from django.utils.decorators import method_decorator
from django.views.decorators.cache import cache_page
from django.views.decorators.vary import vary_on_headers
from django_filters.rest_framework import DjangoFilterBackend
from rest_framework import (
    authentication,
    filters,
    pagination,
    permissions,
    serializers,
    throttling,
    views,
    viewsets,
)
from rest_framework.decorators import action, api_view
from rest_framework.response import Response

from tests.views.depot.models import Parcel


class ParcelSerializer(serializers.ModelSerializer):
    note = serializers.CharField(default="", max_length=50)

    class Meta:
        model = Parcel
        fields = ["id", "code", "note", "size", "weight", "insured", "carrier", "label"]


class WeighSerializer(serializers.Serializer):
    grams = serializers.IntegerField(min_value=1)

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.fields["grams"].help_text = f"For one of {Parcel.objects.count()} parcels."


class ParcelFilters(django_filters.FilterSet):
    weight = django_filters.RangeFilter()
    code = django_filters.AllValuesFilter()

    class Meta:
        model = Parcel
        fields = ["insured", "carrier"]


class Pages(pagination.PageNumberPagination):
    page_size = 2


class ParcelViewSet(viewsets.ModelViewSet):
    """The depot's parcels."""

    queryset = Parcel.objects.all()
    serializer_class = ParcelSerializer
    authentication_classes = [authentication.BasicAuthentication]
    permission_classes = [permissions.DjangoModelPermissions]
    filter_backends = [DjangoFilterBackend, filters.SearchFilter, filters.OrderingFilter]
    filterset_class = ParcelFilters
    search_fields = ["note"]
    ordering_fields = ["code", "weight"]
    pagination_class = Pages

    @action(detail=True, methods=["post"])
    def weigh(self, request, pk=None):
        """Record a weight."""
        serializer = WeighSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        return Response({"code": self.get_object().code, **serializer.validated_data})

    @action(detail=True, methods=["post"], serializer_class=WeighSerializer)
    def reweigh(self, request, pk=None):
        self.get_serializer(data=request.data).is_valid(raise_exception=True)
        return Response(ParcelSerializer(self.get_object()).data)


class OnceAMinute(throttling.UserRateThrottle):
    rate = "1/minute"


class Ping(views.APIView):
    throttle_classes = [OnceAMinute]

    def get(self, request):
        return Response("pong")


class Me(views.APIView):
    @method_decorator([cache_page(60), vary_on_headers("Authorization")])
    def get(self, request):
        return Response({"user": request.user.username})


@api_view(["POST"])
def weigh(request):
    """Weigh anything."""
    serializer = WeighSerializer(data=request.data)
    return Response(serializer.data) if serializer.is_valid() else Response(serializer.errors, 400)
