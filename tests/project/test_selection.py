import pytest

from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.project import Loader
from ondatra_tui.project.selection import select_check, select_models


@pytest.fixture
def loaded_project(project):
    project.model("raw.orders", "SELECT 1 AS x", "audit: x > 0", "audit: x > 0 WHERE true", "warning: mean(x) < 2")
    project.model("mart.orders", "FROM raw.orders")
    project.model("mart.café", "FROM mart.orders")
    return Loader(project.root).load()


@pytest.mark.parametrize(
    ("selector", "keys"),
    [
        ("RAW.Orders", "raw.orders"),
        ("cafe\u0301", "mart.café"),
        ("mart.*", "mart.orders mart.café"),
        ("models/mart/", "mart.orders mart.café"),
        ("raw/orders.sql", "raw.orders"),
        ("+mart.orders", "raw.orders mart.orders"),
        ("mart.orders+", "mart.orders mart.café"),
    ],
)
def test_a_model_is_a_name_a_path_or_a_glob(loaded_project, selector, keys):
    assert select_models(loaded_project, [selector], loaded_project.root / "models")[1] == set(keys.split())


@pytest.mark.parametrize(("selector", "message"), [("orders", "could be any of"), ("raw.ordrs", "mean raw.orders")])
def test_an_unclear_model_is_refused(loaded_project, selector, message):
    with pytest.raises(UnavailableError, match=message):
        select_models(loaded_project, [selector], loaded_project.root)


def test_a_check_is_a_line_or_a_unique_part_of_its_text(loaded_project):
    model = loaded_project.models["raw.orders"]
    assert [select_check(model, selector).line for selector in ("2", "X>0", "mean")] == [2, 1, 3]
    with pytest.raises(UnavailableError, match="matches several"):
        select_check(model, "x")
