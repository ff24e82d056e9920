import pytest
from fastapi.testclient import TestClient

from crossview.web.api import create_app


@pytest.fixture
def client(gallery):
    return TestClient(create_app(gallery), base_url="http://127.0.0.1:8000")
