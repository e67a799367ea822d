import pytest

from ondatra_tui.errors import UnavailableError
from ondatra_tui.store.backends.lake import LakeStore
from ondatra_tui.workspace.workspace import Workspace
from tests.harness import Project


@pytest.mark.parametrize(
    ("address", "password"),
    [
        ("ducklake:postgres:dbname=shop host=db user=ann", None),
        ('ducklake:postgres:host=db password=a;b&c"d user=ann dbname=shop', 'a;b&c"d'),
        (r"ducklake:postgres:dbname = 'shop' host=db user=ann password = 'it\'s a b'", "it's a b"),
        ("ducklake:postgres://ann:p%40ss+@db/shop", "p@ss+"),
        ("ducklake:postgresql://ann:a/b@c@db/shop", "a/b@c"),
        ("DuckLake:postgres:postgresql://ann@db/shop?password=x%20y", "x y"),
    ],
)
def test_every_spelling_gives_one_address_and_the_password_apart(address, password):
    read = LakeStore(address)
    assert (read.path, read.password) == ("ducklake:postgres:dbname=shop host=db user=ann", password)


def test_a_url_may_name_several_hosts():
    read = LakeStore("ducklake:postgres://[::1]:5,db:6/shop?sslmode=require")
    assert read.path == "ducklake:postgres:dbname=shop host=::1,db port=5,6 sslmode=require"


def test_a_catalog_file_is_relative_to_where_the_command_started_and_a_bare_word_names_a_secret(tmp_path):
    assert LakeStore("ducklake:shop.ducklake").path == f"ducklake:{tmp_path.resolve() / 'shop.ducklake'}"
    assert LakeStore("ducklake:shop").path == "ducklake:shop"


@pytest.mark.parametrize(
    "address",
    [
        "ducklake:postgres:dbname=shop password=two hunter2",
        "ducklake:postgres:password='hunter2",
        "ducklake:postgres://ann:hunter2/shop",
        "ducklake:dbname=shop password=hunter2",
        "postgres://ann:hunter2@db/shop",
        "postgres:dbname=shop password=hunter2",
    ],
)
def test_an_unreadable_address_is_refused_without_being_quoted(tmp_path, address):
    with pytest.raises(UnavailableError) as refusal:
        Workspace(Project(tmp_path).root, address)
    assert "ducklake:" in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_a_new_password_keeps_the_history_and_another_lake_gets_its_own(tmp_path):
    addresses = ["dbname=a password=old", "password=new dbname=a", "dbname=b password=old"]
    old, new, other = (
        Workspace(Project(tmp_path).root, f"ducklake:postgres:{each}").history.path for each in addresses
    )
    assert old == new != other


@pytest.mark.parametrize("catalog", ["postgres:host=db sslpassword='a hunter2'", "mysql:host=db passwd=a;hunter2"])
def test_a_password_that_stays_in_the_address_is_not_shown(catalog):
    address = LakeStore(f"ducklake:{catalog}").address
    assert "host=db" in address
    assert "hunter2" not in address
