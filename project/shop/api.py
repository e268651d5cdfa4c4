from django.db.models import F
from django_filters.rest_framework import DjangoFilterBackend
from rest_framework import filters, permissions, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from project.shop.models import Product


class ProductSerializer(serializers.ModelSerializer):
    class Meta:
        model = Product
        fields = ["id", "sku", "name", "category", "price", "stock"]


class DeliverySerializer(serializers.Serializer):
    units = serializers.IntegerField(min_value=1, max_value=10_000, help_text="Units received.")


class ProductPermissions(permissions.DjangoModelPermissions):
    perms_map = {
        **dict.fromkeys(permissions.SAFE_METHODS, ("shop.view_product",)),
        "POST": ("shop.change_product",),
    }


class ProductViewSet(viewsets.ReadOnlyModelViewSet):
    """The catalogue, with prices and stock."""

    queryset = Product.objects.all()
    serializer_class = ProductSerializer
    permission_classes = [ProductPermissions]
    filter_backends = [DjangoFilterBackend, filters.SearchFilter]
    filterset_fields = ["category"]
    search_fields = ["name", "sku"]

    @action(detail=True, methods=["post"], serializer_class=DeliverySerializer)
    def restock(self, request, pk):
        """Add a delivery to a product's stock."""
        product = self.get_object()
        delivery = self.get_serializer(data=request.data)
        delivery.is_valid(raise_exception=True)
        product.stock = F("stock") + delivery.validated_data["units"]
        product.save(update_fields=["stock"])
        product.refresh_from_db()
        return Response(ProductSerializer(product).data)
