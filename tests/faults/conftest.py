import shutil

import pytest

import evalake
from tests.faults.shop import answer, write_shop
from tests.support.service import Service


@pytest.fixture(scope="session")
def shop_service():
    with Service(answer) as service:
        yield service


@pytest.fixture(scope="session")
def used_shop(tmp_path_factory, shop_service):
    root = tmp_path_factory.mktemp("shop")
    write_shop(root, shop_service.url, cases=3)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("EVALAKE_STORE", raising=False)
        evalake.run("shop", variants=["old"], workspace=root)
        evalake.save_baseline("production", "last", workspace=root)
        evalake.change_test("shop", candidate="new", workspace=root)
        evalake.run("shop", variants=["old", "new"], workspace=root)
        evalake.review("last:new", "c0", rating="bad", workspace=root)
    return root


@pytest.fixture
def shop(project, used_shop):
    """A project with production, a diagnosed change test, and a reviewed run of two variants."""
    shutil.copytree(used_shop, project.root, dirs_exist_ok=True)
    return project
