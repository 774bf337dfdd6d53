from contextlib import closing

import pytest
from collecting import AUTH, TOKEN, spec
from fastapi.testclient import TestClient

from fewbits.collector import access, web
from fewbits.collector.database import Database
from fewbits.collector.service import Collector


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "fleet.db", writable=True)) as opened:
        yield opened


@pytest.fixture
def connect(database):
    """Make a collector in this process, and a client for it."""

    def make(specs=None, **options):
        collector = Collector(database, list((specs or {"meters": spec()}).items()), **options)
        client = TestClient(web.application(collector, access.digest(TOKEN.encode())), headers=AUTH)
        client.collector = collector
        return client

    return make


@pytest.fixture
def client(connect):
    with connect() as opened:
        yield opened
