"""dbt builds in a copy of its target: `watch`, `diff` and `run --build`. It starts slowly, so each test does much."""

import json
import os
import random
import subprocess
import sys
import time
from contextlib import closing
from itertools import pairwise

import pytest

from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import RefusedError, UserError
from ondatra_tui.results import Status
from ondatra_tui.workspace.dbt.publish import build_and_publish
from ondatra_tui.workspace.events import Finished, Waiting, null_listener
from ondatra_tui.workspace.task import Task
from tests.project.dbt.shop import BAD_SALES
from tests.ui.driver import dashboard
from tests.workspace.diff.test_diff_command import commit

LOG = "transform/log.sql"
UNIT_TEST = """unit_tests:
  - name: keeps_the_amount
    model: log
    overrides: {macros: {is_incremental: false}}
    given: [{input: ref('orders'), rows: [{id: 1, amount: 3}]}]
    expect: {rows: [{id: 1, amount: 3}]}
"""
OVER_1_MB = "id,name\n" + "".join(f"{number},{'n' * 1000}\n" for number in range(1, 1101))
NEW_SALE = "INSERT INTO raw.sales SELECT max(id) + 1, 1, 'new', 10, '2026-03-01' FROM raw.sales"
COUNTS = "SELECT count(*) FROM log UNION SELECT count(*) FROM fct_orders UNION SELECT count(*) FROM raw.sales"
KILLED_AT_THE_RENAME = """
import os, signal
def replace(source, destination, replace=os.replace):
    is_target = os.path.basename(destination) == "shop.duckdb"
    if {renamed} or not is_target:
        replace(source, destination)
    if is_target:
        os.kill(os.getpid(), signal.SIGKILL)
os.replace = replace
"""


def build_after(script, shop):
    """Run `run --build` in a process that runs this script first."""
    program = f"{script}\nfrom ondatra_tui.cli import main; main()"
    command = [sys.executable, "-c", program, *shop.arguments("run", "--build")]
    return subprocess.run(command, capture_output=True, text=True)


def target(shop):
    return (shop.root / "shop.duckdb").read_bytes()


def copies(shop):
    return list(shop.root.glob(".ondatra/copies*/*/shop.duckdb"))


def publish(workspace, *keys, listener=null_listener, **options):
    project = workspace.project()
    return build_and_publish(Task(workspace, project, listener, RunOptions(**options)), set(keys or project.models))


def test_a_save_is_built_in_full_in_one_copy_and_undoing_it_leaves_no_trace(shop):
    shop.sql("INSERT INTO log VALUES (-1, 10)")  # a row that no rebuild gives
    shop.write("transform/unrelated/total.sql", "select count(*) as n from {{ ref('log') }}")
    shop.write("tests/few.sql", "{% set n = run_query('select count(*) from ' ~ ref('log'))[0][0] if execute %}"
               "from {{ ref('log') }} where {{ n }} = 7")  # fmt: skip
    shop.dbt("run", "-s", "total")
    before = target(shop)
    with shop.watch() as watch:
        watch.event(lambda event: isinstance(event, Finished))
        (made,) = shop.root.glob(".ondatra/copies*/*/shop.duckdb.origin")
        made_at = made.stat().st_mtime_ns

        shop.edit(LOG, "id, amount", "id, null::int as amount")
        assert not watch.until("main.log", status=Status.FAILED, rows=200).live
        shop.edit(LOG, "null::int as amount", "amount")
        watch.until("main.log", status=Status.OK, rows=201)

        shop.edit("transform/unrelated/total.sql", "count(*) as n", "id")
        watch.until("main.total", rows=201)

        shop.edit("transform/paid.sql", "amount > 0", "id < 7")
        result = watch.until("main.log", rows=7)
        assert [ran.verdict for ran in result.checks if ran.check.text == "few"] == ["fail"]
        assert made.stat().st_mtime_ns == made_at and target(shop) == before

        shop.edit("transform/paid.sql", "id < 7", "amount > 0")
        watch.until("main.total", rows=201)
        with watch.between_turns:
            shop.sql("INSERT INTO log VALUES (-2, 10)")
        watch.until("main.total", rows=202)
    assert copies(shop) == []


def test_what_writes_outside_the_database_is_not_built_in_a_copy(shop):
    shop.sql(
        "ATTACH 'annex.duckdb'; CREATE TABLE annex.seen (n INT)".replace("annex.duckdb", f"{shop.root}/annex.duckdb")
    )
    shop.edit("profiles.yml", "shop.duckdb", "shop.duckdb, attach: [{path: annex.duckdb}]")
    annex = (shop.root / "annex.duckdb").read_bytes()
    with shop.watch() as watch:
        watch.event(lambda event: isinstance(event, Finished))
        shop.edit(LOG, "'incremental'", "'external', location='log.parquet'")
        watch.event(lambda event: any("writes outside" in note.text for note in getattr(event, "notes", ())))
        shop.edit(LOG, "'external', location='log.parquet'", "'table', post_hook='insert into annex.seen values (1)'")
        assert "read-only" in watch.until("main.log", status=Status.ERROR).message
        shop.edit(LOG, "'insert into annex.seen values (1)'", "\"copy {{ this }} to 'log.parquet'\"")
        with watch.watcher.held():
            hooks = ["copy {{ this }} to 'log.parquet'", "copy log to('log.parquet')", "attach 'own.duckdb'"]
            for old, new in pairwise([hooks[0], *hooks, "attach 'own.duckdb' (read_only false)"]):
                shop.edit(LOG, old, new)
                with pytest.raises(RefusedError, match=r"^log would write outside"):
                    publish(watch.watcher.workspace)
    assert not (shop.root / "log.parquet").exists() and (shop.root / "annex.duckdb").read_bytes() == annex


def test_a_build_is_published_only_if_all_that_it_built_is_ok(shop):
    shop.sql("INSERT INTO raw.sales VALUES (500, 1, 'new', 10, '2026-03-01'); INSERT INTO log VALUES (-1, 10)")
    shop.write("transform/units.yml", UNIT_TEST)
    before = target(shop)
    with closing(shop.workspace()) as workspace:
        shop.edit(LOG, "id, amount", "id, if(id = 500, null, amount) as amount")
        results, summary = publish(workspace)
        assert summary == "shop.duckdb is unchanged, as main.log is not ok" and target(shop) == before
        assert not any(result.written or result.live for result in results.values())
        assert shop.json("rows", "log", "not_null_log_amount") == [{"id": 500, "amount": None}]
        assert shop.json("sql", "--trial", "SELECT count(*) AS n FROM log") == [{"n": 202}]

        shop.edit(LOG, "if(id = 500, null, amount)", "amount + 1")
        unit_test = publish(workspace, "main.log").results["main.log"].checks[-1]
        assert (unit_test.check.text, unit_test.verdict) == ("keeps_the_amount", "fail") and "3→4" in unit_test.message

        shop.edit(LOG, "amount + 1 as amount", "amount")
        assert publish(workspace, dry_run=True).summary == "shop.duckdb is unchanged" and target(shop) == before

        def write_in_between(event):
            if isinstance(event, Waiting) and "building" in event.why:
                shop.sql("INSERT INTO log VALUES (-2, 10)")

        with pytest.raises(RefusedError, match="nothing is published: another program wrote"):
            publish(workspace, listener=write_in_between)
        assert publish(workspace).results["main.log"].written and shop.column("SELECT count(*) FROM log") == [203]
        publish(workspace, "main.log", full_refresh={"main.log"})
    assert shop.column("SELECT count(*) FROM log") == [201] and copies(shop) == []
    assert shop.run("log")["main.log"]["notes"] == []


@pytest.mark.parametrize("amount", ["-1", "error('no amount')"])
def test_checking_the_target_does_not_close_the_incident_of_a_rejected_build(shop, amount):
    query = f"select if(id = 500, {amount}, 1) as amount from {{{{ ref('stg_orders') }}}}"
    shop.write("transform/sums.sql", "-- @audit: amount > 0\n{{ config(materialized='table') }}\n" + query)
    with closing(shop.workspace()) as workspace:
        assert publish(workspace, "main.sums").results["main.sums"].written
        shop.sql("INSERT INTO raw.sales VALUES (500, 1, 'new', 10, '2026-03-01')")
        assert not publish(workspace, "main.sums").results["main.sums"].written
        assert shop.run("sums")["main.sums"]["status"] == "ok" and len(shop.json("incidents", "sums")) == 1
        shop.sql("DELETE FROM raw.sales WHERE id = 500")
        assert publish(workspace, "main.sums").results["main.sums"].written and not shop.json("incidents", "sums")


def test_a_test_on_another_model_judges_the_build_that_it_reads(shop):
    before = target(shop)
    with closing(shop.workspace()) as workspace:
        shop.edit("transform/orders.sql", "ref('paid') }}", "ref('paid') }} where id > 0")
        assert publish(workspace, "main.fct_orders").summary.endswith("as main.stg_orders is not ok")
        shop.edit("transform/orders.sql", " where id > 0", "")
        shop.write("seeds/people.csv", "id,name\n1,Ann\n")
        assert publish(workspace, "main.people").summary.endswith("as main.fct_orders is not ok")
        assert target(shop) == before and len(shop.json("incidents", "orders")) == 1
        shop.write("seeds/people.csv", "id,name\n1,Ann\n2,Bo\n")
        assert publish(workspace, "main.people").results["main.people"].written
        assert shop.json("incidents", "orders") == []


def test_a_killed_build_leaves_the_old_target_or_the_new_one(shop):
    for renamed in (True, False):
        shop.sql(NEW_SALE)
        before, started = target(shop), time.monotonic()
        assert build_after(KILLED_AT_THE_RENAME.format(renamed=renamed), shop).returncode < 0
        assert len(shop.column(COUNTS)) == 1 if renamed else target(shop) == before
    seconds = time.monotonic() - started
    for _ in range(int(os.environ.get("ONDATRA_TEST_KILLS", "1"))):
        shop.sql(NEW_SALE)
        before = target(shop)
        with subprocess.Popen(shop.command("run", "--build"), stdout=subprocess.DEVNULL) as process:
            time.sleep(random.uniform(0.7, 1.05) * seconds)
            process.kill()
        assert target(shop) == before or len(shop.column(COUNTS)) == 1
        assert len(copies(shop)) <= 1
    assert shop.run("--build").code == 0 and len(shop.column(COUNTS)) == 1 and copies(shop) == []


@pytest.mark.skipif(sys.platform == "win32", reason="it limits the size of files")
def test_a_full_disk_publishes_nothing_whether_it_stops_the_copy_or_dbt(shop):
    shop.write("transform/large.sql", "{{ config(materialized='table') }} select hash(range) as n from range(3000000)")
    shop.sql("CREATE TABLE padding AS SELECT hash(range) FROM range(1000000)")  # more than dbt's own files take
    before = target(shop)
    for room, message in ((len(before) // 2, "cannot copy"), (len(before) + 4_000_000, "File too large")):
        done = build_after(f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))", shop)
        assert done.returncode and message in done.stdout + done.stderr and "Traceback" not in done.stderr
        assert target(shop) == before and copies(shop) == []


def test_nothing_is_published_under_a_reader_or_after_a_save_in_between(shop):
    def save_in_between(event):
        if isinstance(event, Waiting) and "building" in event.why:
            shop.edit(LOG, "'incremental'", "'incremental', alias='unchecked'")

    def let_go(event):
        if isinstance(event, Waiting) and "held by another program" in event.why and reader.poll() is None:
            assert reader.communicate(b"\n")[0].strip() == b"[(200,)]"

    shop.sql(NEW_SALE)
    before = target(shop)
    read = "import duckdb; db = duckdb.connect('shop.duckdb', True); print(flush=True); input()"
    command = [sys.executable, "-c", f"{read}; print(db.sql('SELECT count(*) FROM log').fetchall())"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with closing(shop.workspace()) as workspace, subprocess.Popen(command, cwd=shop.root, **pipes) as reader:
        reader.stdout.readline()
        with pytest.raises(UserError, match=r"nothing is published: shop\.duckdb is held by another program"):
            build_and_publish(Task(workspace, workspace.project(), wait=0), workspace.project().models.keys())
        assert target(shop) == before and copies(shop) == []
        assert publish(workspace, listener=let_go).summary.startswith("published")
        with pytest.raises(RefusedError, match="nothing is published: the project's files changed"):
            publish(workspace, listener=save_in_between)
    assert shop.column(COUNTS) == [201]


def test_verdicts_on_a_save_equal_dbts_also_where_a_tests_sql_depends_on_the_rows(shop):
    statuses = "run_query('select distinct status from ' ~ ref('orders')).columns[0].values() if execute else []"
    shop.write("tests/one_status.sql", f"{{% set seen = {statuses} %}} from range({{{{ seen | length }}}} - 1)")
    with shop.watch() as watch:
        watch.event(lambda event: isinstance(event, Finished))
        shop.edit("transform/orders.sql", "person, status,", "9 as person, if(id = 3, 'sent', status) as status,")
        watch.until("main.fct_orders", status=Status.FAILED)
        watch.event(lambda event: isinstance(event, Finished))
    results = {event.model_key: event for event in watch.heard if hasattr(event, "checks")}
    checks = [ran for result in results.values() for ran in result.checks if hasattr(ran.check, "name")]
    shop.dbt("run", "--full-refresh")
    failing = {name for name, status in shop.dbt("test").items() if status != "pass"}
    assert {ran.check.name for ran in checks if ran.verdict != "pass"} == failing >= {"one_status"}


def test_a_large_seed_an_undone_hook_and_a_failing_unit_test_leave_no_wrong_verdict(shop):
    shop.write("seeds/people.csv", OVER_1_MB)
    shop.write("transform/units.yml", UNIT_TEST)
    shop.dbt("seed")
    with shop.watch() as watch:
        watch.event(lambda event: isinstance(event, Finished))
        shop.edit("transform/orders.sql", "'table'", "'table', post_hook='delete from raw.sales where id < 50'")
        watch.until("main.log", rows=200)
        shop.edit("transform/orders.sql", ", post_hook='delete from raw.sales where id < 50'", ", tags='none'")
        shop.edit(LOG, "id, amount", "id, amount + 1 as amount")
        assert watch.until("main.log", status=Status.FAILED).rows == 200
        shop.edit(LOG, "amount + 1 as amount", "amount")
        shop.edit("transform/orders.sql", ", tags='none'", "")
        watch.until("main.log", status=Status.OK)

        shop.edit("transform/units.yml", "expect: {rows: [{id: 1, amount: 3", "expect: {rows: [{id: 1, amount: 4")
        watch.until("main.log", status=Status.FAILED)
        with watch.between_turns:
            shop.sql("INSERT INTO log VALUES (-1, 10)")
        assert watch.until("main.log", rows=201).status is Status.FAILED

        shop.write("seeds/people.csv", f"{OVER_1_MB}1101,Cy\n")
        watch.until("main.people", rows=1101)


def test_diff_builds_both_revisions_in_full_and_leaves_the_target_alone(shop):
    shop.sql("INSERT INTO log VALUES (-1, 10)")
    shop.write("seeds/large.csv", OVER_1_MB)
    commit(shop)
    before = target(shop)
    shop.write("seeds/large.csv", f"{OVER_1_MB}1101,Cy\n")
    shop.edit("transform/stg_orders.sql", "select *", "select * replace (if(id = 3, 11, amount) as amount)")
    shop.edit("transform/paid.sql", "amount > 0", "id > 0")
    shop.edit("seeds/people.csv", "Bo", "Bea")
    shop.write("transform/new.sql", "from {{ ref('people') }}")
    lines = map(json.loads, shop.call("diff", "--json").stdout.splitlines())
    assert {line["model"]: (line["added"], line["removed"], line["changed"]) for line in lines} == {
        "main.people": (1, 1, 0),
        "main.large": (1, 0, 0),
        "main.new": (2, 0, 0),
        "main.stg_orders": (1, 1, 0),
        "main.fct_orders": (0, 1, 1),
        "main.log": (0, 1, 1),
    }
    assert target(shop) == before and copies(shop) == []


async def test_the_dashboard_shows_an_edits_diff_and_one_key_publishes_it(shop):
    async with dashboard(shop, size=(80, 24)) as user:
        await user.press("W")
        await user.sees("Nothing to publish")
        await user.press("escape")  # or the refusal would stay over a verdict that comes at once
        shop.edit("transform/orders.sql", "status, amount,", "status, if(id = 3, null, amount) as amount,")
        await user.sees("in a copy", "main.log rolled back", without=["W publish"])
        await user.press("W")
        await user.sees("main.log is not ok in the copy")
        shop.edit("transform/orders.sql", "null", "11")
        await user.sees("✓5", "W publish")
        await user.press("slash", *"fct", "enter", "]", "]", "]")
        await user.sees("Against the tables in shop.duckdb", "1 changed")
        await user.press("W")
        await user.sees("main.fct_orders, main.log")
        await user.press("y")
        await user.sees("published 2 models", without=["in a copy"])
    assert shop.column("SELECT amount FROM fct_orders WHERE id = 3") == [11]


def test_a_checkout_builds_in_its_own_copy_of_production(shop, checkout):
    shop.sql(BAD_SALES)
    before = target(shop)
    checkout.edit(LOG, "id, amount", "id, 2 * amount as amount")
    assert checkout.run("--from", shop.root, "--build", "--full-refresh", "log")["main.log"]["written"]
    assert checkout.json("--from", shop.root, "sql", "SELECT max(amount) AS most FROM log") == [{"most": 20}]
    assert target(shop) == before and not (checkout.root / "shop.duckdb").exists()
    assert not (shop.root / ".ondatra").exists()
