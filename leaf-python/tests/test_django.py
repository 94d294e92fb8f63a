import os
import shutil
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from conftest import free_port, is_listening, wait_until

REQUESTS = 40 * int(os.environ.get("LEAF_TEST_ROUNDS", 1))


class Site:
    def __init__(self, folder, database):
        self.folder = folder
        self.database = database

    def start(self, store, *words):
        names = {
            "DJANGO_SETTINGS_MODULE": "config",
            "DATABASE_URL": self.database,
            "LEAF_STORE": store,
        }
        return subprocess.Popen(
            [sys.executable, "-m", *words], cwd=self.folder, env=os.environ | names
        )

    def manage(self, store, *words):
        assert self.start(store, "django", *words).wait() == 0


@pytest.fixture
def site(postgres, tmp_path):
    """It is migrated while the store of its IDs is away."""
    name = f"site_{abs(hash(tmp_path))}"
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    folder = shutil.copytree(Path(__file__).parent / "site", tmp_path / "site")
    site = Site(folder, f"{postgres.rpartition('/')[0]}/{name}")
    away = f"postgres://app:hidden@127.0.0.1:{free_port()}/ids"
    for words in ["makemigrations shop", "migrate", "makemigrations --check"]:
        site.manage(away, *words.split())
    migration = (folder / "shop/migrations/0001_initial.py").read_text()
    assert "leaf_ids.django.IdField" in migration and "hidden" not in migration
    return site


def test_the_field_works_with_old_rows_foreign_keys_and_the_admin(site):
    script = """
from django.contrib.auth.models import User
from django.test import Client
from shop.models import Line, Order

Order.objects.create(id=700, item="from before")
order = Order(item="new")
order.full_clean()
assert order.pk is None
order.save()
order.save()
assert (order.pk, Order.objects.count()) == (701, 2)
lines = Line.objects.bulk_create([Line(order=order), Line(order=order)])
assert [line.pk for line in lines] == [1, 2] and order.line_set.count() == 2

client = Client()
client.force_login(User.objects.create_superuser("admin"))
form = {"line_set-TOTAL_FORMS": 1, "line_set-INITIAL_FORMS": 0, "line_set-0-note": "a"}
form["item"] = "typed"
assert client.post("/admin/shop/order/add/", form).status_code == 302
assert Line.objects.get(note="a").order_id == 702
assert client.get("/admin/shop/order/702/change/").status_code == 200
"""
    site.manage("memory://", "shell", "-c", script)


def test_upserts_fixtures_and_a_shared_key_give_the_ids_of_real_rows(site):
    script = """
from django.core import serializers
from shop.models import Order, Refund

Order.objects.create(id=700)
first = Refund.objects.create(code="a")
assert first.pk == 701
upsert = {"update_conflicts": True, "unique_fields": ["code"], "update_fields": ["note"]}
rows = Refund.objects.bulk_create([Refund(code="a", note="again"), Refund(code="b")], **upsert)
assert [row.pk for row in rows] == [701, Refund.objects.get(code="b").pk]

fixture = [{"model": "shop.order", "pk": pk, "fields": {}} for pk in (705, 706, 90000, None)]
for row in serializers.deserialize("python", fixture):
    row.save()
assert Order.objects.create().pk > 90000 and Order.objects.count() == 6
"""
    site.manage("memory://", "shell", "-c", script)


def test_an_upsert_claims_no_id_that_the_database_does_not_confirm(site):
    script = """
import pytest
from django.db import IntegrityError
from shop.models import Line, Order, Refund

# As in a project that has a MySQL database.
for model in (Order, Refund):
    model._meta.pk.db_returning = False
first = Refund.objects.create(code="a")
orders = Order.objects.bulk_create([Order(), Order()])
assert [row.pk for row in (first, *orders)] == [1, 2, 3] and type(first.pk) is int
assert Line.objects.create(order=orders[1]).order_id == 3

upsert = {"update_conflicts": True, "unique_fields": ["code"], "update_fields": ["note"]}
for options in (upsert, {"ignore_conflicts": True}):
    given = [Refund(code="a"), Refund(code="b"), Refund(code="c", id=500)]
    assert [row.pk for row in Refund.objects.bulk_create(given, **options)] == [None, None, 500]
assert list(Refund.objects.order_by("code").values_list("pk", flat=True)) == [1, 5, 500]

retried = [Refund(code="a")]
with pytest.raises(IntegrityError):
    Refund.objects.bulk_create(retried)
assert Refund.objects.bulk_create(retried, **upsert)[0].pk is None
assert Refund.objects.bulk_create([first], **upsert)[0].pk == 1
"""
    site.manage("memory://", "shell", "-c", script)


def test_the_error_page_shows_no_password(site):
    script = """
from django.test import RequestFactory
from django.views.debug import ExceptionReporter

report = ExceptionReporter(RequestFactory().get("/"), None, None, None).get_traceback_text()
assert "LEAF_IDS" in report and "s3cret-of-ids" not in report
"""
    site.manage("postgres://app:s3cret-of-ids@127.0.0.1:1/ids", "shell", "-c", script)


@pytest.mark.parametrize("is_remote", [False, True])
def test_recycled_workers_of_a_preloaded_gunicorn_repeat_nothing(site, service, is_remote):
    port = free_port()
    flags = f"--preload --workers 4 --max-requests 3 --timeout 120 --bind 127.0.0.1:{port}"
    store = service.url if is_remote else site.database
    gunicorn = site.start(
        store, "gunicorn", *flags.split(), "--no-control-socket", "preloaded:application"
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(number):
        if is_remote and number == REQUESTS // 2:
            service.stop()
            service.start()
        with opener.open(f"http://127.0.0.1:{port}/bulk") as reply:
            return reply.read()

    try:
        wait_until(lambda: is_listening(port) or gunicorn.poll() is not None)
        with ThreadPoolExecutor(4) as pool:
            workers = set(pool.map(call, range(REQUESTS)))
    finally:
        gunicorn.terminate()
        gunicorn.wait()
    assert len(workers) > 4
    with psycopg.connect(site.database) as connection:
        assert connection.execute("SELECT count(*) FROM shop_order").fetchone() == (
            REQUESTS * 1000 + 1,
        )
