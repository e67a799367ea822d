"""`watch` on a dbt project."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ondatra_tui.results import Status
from ondatra_tui.workspace.events import Finished, Waiting
from tests.ui.driver import dashboard


def test_dbt_runs_saved_sql_but_not_a_saved_check_and_leaves_the_database_free(shop):
    with shop.watch() as watch:
        watch.event(lambda event: isinstance(event, Finished), timeout=90)

        shop.edit("transform/orders.sql", ">= 1", ">= 1000")
        watch.until("main.fct_orders", warned=True)
        assert not any(isinstance(event, Waiting) for event in watch.heard)

        shop.edit("transform/paid.sql", "amount > 0", "id between {{ var('least', 0) }} and 6")
        watch.until("main.fct_orders", rows=7, timeout=60)

        shop.edit("transform/stg_orders.sql", "select *", "select nothing")
        error = watch.until("main.stg_orders", status=Status.ERROR, timeout=60)
        assert error.line == 3 and '"nothing"' in error.message
        watch.until("main.fct_orders", status=Status.BLOCKED)

        shop.edit("transform/stg_orders.sql", "select nothing", "select {{ * ")
        assert "dbt: " in watch.until("main.stg_orders", status=Status.ERROR, timeout=60).message

        shop.edit("transform/stg_orders.sql", "select {{ * ", "select *")
        watch.until("main.fct_orders", status=Status.OK, timeout=60)
        watch.event(lambda event: isinstance(event, Finished))

        assert set(shop.dbt("run", "--vars", "{least: 2}").values()) == {"success"}
        watch.until("main.fct_orders", rows=5)


def test_a_test_that_queries_a_view_as_it_compiles_follows_the_views_files(shop):
    rates = shop.write("data/rates.csv", "rate\n1\n")
    shop.write("transform/rates.sql", f"from '{rates}'")
    highest = "{% set highest = run_query('select max(rate) from ' ~ ref('rates'))[0][0] if execute %}"
    shop.write("tests/low.sql", highest + " from {{ ref('rates') }} where {{ highest }} > 5")
    shop.dbt("run", "-s", "rates")
    with shop.watch() as watch:
        watch.until("main.rates", status=Status.OK, timeout=60)
        rates.write_text("rate\n9\n")
        watch.until("main.rates", status=Status.FAILED)
    rates.write_text("rate\n2\n")
    assert shop.verdicts()["low"] == "pass"


def test_each_round_compiles_a_test_again_whose_query_has_unknown_inputs(shop, tmp_path):
    (rates := tmp_path / "rates.csv").write_text("rate\n1\n")  # like a URL, it is not watched
    highest = f"""{{% set highest = run_query("select max(rate) from '{rates}'")[0][0] if execute %}}"""
    shop.write("tests/low.sql", highest + " from {{ ref('people') }} where {{ highest }} > 5")
    with shop.watch(every=1) as watch:
        watch.until("main.people", status=Status.OK, timeout=60)
        rates.write_text("rate\n9\n")
        watch.until("main.people", status=Status.FAILED)


async def test_the_rows_tab_follows_an_edit_to_a_test(shop):
    shop.write("tests/named.sql", "select name || '!' as called from {{ ref('people') }} where id = 1")
    shop.run()
    async with dashboard(shop, size=(80, 24)) as user:
        await user.press("]", "]")
        await user.sees("1 offending row · named", "Ann!")
        shop.edit("tests/named.sql", "id = 1", "id = 2")
        await user.sees("Bo!")


@pytest.mark.skipif(sys.platform != "linux", reason="it finds processes in /proc")
def test_dbt_does_not_outlive_a_killed_watcher(shop):
    def processes():
        """Those that work in the project."""
        pids = []
        for link in Path("/proc").glob("[0-9]*/cwd"):
            try:
                pids += [int(link.parent.name)] if os.readlink(link) == str(shop.root) else []
            except OSError:
                continue
        return pids

    with subprocess.Popen(shop.command("watch", "--json"), stdout=subprocess.PIPE) as watcher:
        try:
            watcher.stdout.readline()
            assert set(processes()) - {watcher.pid}
        finally:
            watcher.kill()
    deadline = time.monotonic() + 20
    while processes() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert processes() == []
