import shutil

import pytest

from ondatra_tui.project.dbt.process import dbt_is_installed
from tests.project.dbt.shop import FILES, SALES, Shop


@pytest.fixture(scope="session")
def built_shop(tmp_path_factory):
    if not dbt_is_installed():
        pytest.skip("it needs the dbt-test extra")
    shop = Shop(tmp_path_factory.mktemp("shop"))
    for path, text in FILES.items():
        shop.write(path, text)
    shop.sql(SALES)
    shop.statuses = shop.dbt("build")
    return shop


@pytest.fixture
def shop(built_shop, tmp_path):
    return Shop(shutil.copytree(built_shop.root, tmp_path / "shop"))


@pytest.fixture
def shop_without_dbt(shop, monkeypatch):
    """The shop as a Python that lacks dbt sees it."""
    monkeypatch.setattr("ondatra_tui.project.dbt.loader.dbt_is_installed", lambda: False)
    shop.database = str(shop.root / "shop.duckdb")
    return shop


@pytest.fixture
def checkout(shop, tmp_path):
    """The shop's files, without its database."""
    return Shop(shutil.copytree(shop.root, tmp_path / "checkout", ignore=shutil.ignore_patterns("*.duckdb", "target")))
