"""``pytest --serving`` runs tests as a production process would: with threads, caches and batches.

Each test commits its rows, since other threads must see them. Only the waiting is cut short: after
a request the writer thread is hurried, and caches expire whenever the test itself has written.
"""

import threading
from contextlib import nullcontext

import pytest
from django.db import connection

from mcp_app.core.switches import switchboard
from mcp_app.runtime import mode, permissions, scheduler
from mcp_app.testing import Client

LEFT_OUT = (
    # These count queries, and would count BEGIN and COMMIT too.
    "test_once_the_limit_is_reached_a_write_costs_no_further_query",
    "test_the_hosts_own_writes_pay_nothing",
    # These expect at once what a serving process does a moment later.
    "test_arguments_that_are_cut_say_so",
    "test_a_revoked_token_is_logged_in_its_own_tenant_before_one_is_chosen",
    "test_text_that_no_database_takes_is_still_logged",
    "test_jobs_and_models_work_through_a_mount_a_rename_and_search",
    "test_listening_hears_switches_and_updates",
    "test_a_mount_brings_its_middleware_providers_and_news",
    "test_sessions_are_capped_and_the_least_recently_used_ends",
    "test_a_job_whose_handle_was_given_outlives_its_session",
)


def pytest_addoption(parser):
    parser.addoption("--serving", action="store_true", help=__doc__.splitlines()[0])


def pytest_configure(config):
    config.addinivalue_line("markers", "not_serving: holds only where nothing is put off")
    if config.getoption("serving"):
        config.pluginmanager.register(Serving())


class Serving:
    def pytest_collection_modifyitems(self, items):
        for item in items:
            marker = item.get_closest_marker("django_db")
            if item.get_closest_marker("not_serving") or item.originalname in LEFT_OUT:
                item.add_marker(pytest.mark.skip("It needs the test client's own mode."))
            elif marker or "db" in item.fixturenames:
                options = (marker.kwargs if marker else {}) | {"transaction": True}
                item.add_marker(pytest.mark.django_db(**options), append=False)

    @pytest.fixture(scope="session")
    @classmethod
    def django_db_modify_db_settings(cls, tmp_path_factory):
        """Threads cannot share a database in memory."""
        if connection.vendor == "sqlite":
            connection.settings_dict["TEST"]["NAME"] = str(tmp_path_factory.mktemp("db") / "db")
            connection.settings_dict["OPTIONS"]["init_command"] = "PRAGMA synchronous=OFF"

    @pytest.fixture(autouse=True)
    def serving(self, request, monkeypatch):
        if not request.node.get_closest_marker("django_db"):
            yield
            return
        request.getfixturevalue("transactional_db")
        is_asking, exchange = threading.Event(), Client.exchange

        def exchange_and_wait(*arguments):
            is_asking.set()
            mode.begin()  # Django's test client may have been used since.
            try:
                return exchange(*arguments)
            finally:
                is_asking.clear()
                wait_for_writer()

        def expire_on_writes(execute, sql, *rest):
            if not (is_asking.is_set() or str(sql).startswith("SELECT")):
                switchboard.cache.clear()
                permissions.of_groups.clear()
            return execute(sql, *rest)

        monkeypatch.setattr(mode, "use", lambda mode: nullcontext())
        monkeypatch.setattr(Client, "exchange", exchange_and_wait)
        mode.begin()
        switchboard.cache.clear()
        with connection.execute_wrapper(expire_on_writes):
            yield
        scheduler.stop()


def wait_for_writer():
    if not connection.in_atomic_block:
        for batch in scheduler.batches:
            for tenant in list(batch.items):
                scheduler.slow.add((batch.flush, tenant), 0)
        scheduler.slow.add(((done := threading.Event()).set, None), 0)
        assert done.wait(30)
