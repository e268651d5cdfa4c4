from django.contrib.auth.models import User


def by_email(request):
    """Stands for a credential that only the project can judge."""
    email = request.headers.get("Authorization", "").removeprefix("Bearer ")
    return User.objects.filter(email=email).first() if email else None
