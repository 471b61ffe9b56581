import pytest

from tests.pipelines.support import Shop
from tests.support.service import Service


@pytest.fixture
def shop(project):
    """A workspace with `support.yaml`, whose two variants call a scripted model."""
    with Service(lambda request: shop.answer(request)) as service:
        shop = Shop(project, service)
        shop.write()
        yield shop
