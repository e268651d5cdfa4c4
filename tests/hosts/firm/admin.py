from django.contrib import admin

from tests.hosts.firm.models import Member

admin.site.register(Member)
