from decimal import Decimal
from itertools import permutations

import pytest

from ondatra_tui.checks.syntax.grammar import format_duration, parse_duration, parse_rule, with_limits
from ondatra_tui.errors import InputError


def key(text):
    return parse_rule(text).metric.key


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("mean(x) > 1", 'AVG ( "X" ) BETWEEN 2 AND 3'),
        ("median(x) > 1", "percentile(x, 0.50) < 9"),
        ("x NOT NULL", "x is not null ALLOW 5%"),
        ("(a, b) UNIQUE", "(B,A) unique"),
        ("x IN (a, 'b')", "x IN ('b', 'a', a)"),
        ("x != 1 WHERE Kind='a'", "x <> 1 where \"kind\" = 'a'"),
        ("row_count > 0 OVER LAST 24h OF ts", "row_count > 9 over last 1d of TS"),
        ("distribution(x) STABLE OVER LAST 1d OF t", "distribution(x) STABLE(5%) OVER LAST 1d OF t VERSUS 1d AGO"),
    ],
)
def test_a_history_survives_new_thresholds_and_spellings(one, other):
    assert key(one) == key(other)


def test_what_is_measured_differently_has_another_history():
    texts = ["x > 0", "x > 1", "y > 0", "x > 0 WHERE k = 'a'", "x > 0 WHERE k = 'A'", "x > 0 OVER LAST 1d OF t"]
    assert len(set(map(key, texts))) == len(texts)


@pytest.mark.parametrize("name", ["min", "row_count", "check", "golden", "allow", "where", "größe"])
def test_a_column_may_be_named_like_a_keyword(name):
    assert parse_rule(f"{name} NOT NULL").metric.columns == (name,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a pattern"),
        ("meen(x) > 0", "did you mean mean?"),
        ("x UNIQE", "did you mean UNIQUE?"),
        ("x NOT NUL", "did you mean NULL?"),
        ("row_cnt_change < 20%", "did you mean row_count_change?"),
        ("mean(x)", "write it as mean(col) OP N"),
        ("mean(x) BETWEEN 9 AND 1", "lower limit first"),
        ("mean(x) > 1e999", "out of range"),
        ("mean(x) > 1 ALLOW 2", "takes no ALLOW"),
        ("percentile(x, 95) < 1", "from 0 to 1"),
        ("distribution(x) STABLE(10)", "from 0 to 1"),
        ("freshness(ts, 24)", "a unit"),
        ("freshness(ts, 9999999w)", "10,000 years"),
        ("golden('')", "path"),
        ("x > 0 AND y > 0", "one check a line"),
        ("x > 0; DROP TABLE t", "unexpected ;"),
        ("x > 0 WHERE a) OR (b", "unexpected )"),
        ("x > 0 ALLOW -1", "negative"),
        ("x > 0 ALOW 1", "did you mean ALLOW?"),
        ("x > 0 WHERE y WHERE z", "WHERE is given twice"),
        ("row_count > 0 COMPLETE AFTER 0h", "COMPLETE AFTER needs OVER LAST"),
        ("x > 0 OVER LAST 0d OF ts", "at least 1s"),
        ("x > 0 OVER LAST 1d OF ts VERSUS 7d AGO", "change patterns"),
        ("row_count_change < 5% VERSUS 7d AGO", "VERSUS needs OVER LAST"),
        ("column_exists(x) WHERE y", "looks at no rows"),
        ("x IN ()", "expected a value"),
        ("x IN ('a' 'b')", "comma missing"),
        ("x IN ('a)", "unexpected '"),
        ("x IN (SELECT id FROM t)", "use REFERENCES"),
        ("x IN (NULL)", "only NULL"),
        ("x SEQUENTIAL(0)", "above 0"),
        ("row_count_change > -20%", "write < 20%"),
        ("row_count_change >= 0%", "never negative"),
        ("row_count_change BETWEEN -10% AND 50%", "write < 10%"),
        ("zscore(x) > -3", "write < 3"),
        ("total - tax = subtotal", "write CHECK (total - tax = subtotal)"),
    ],
)
def test_an_unreadable_check_says_what_to_write(text, message):
    with pytest.raises(InputError) as refusal:
        parse_rule(text)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "limits", "percent", "tuned"),
    [
        ("MEAN( x )  between 1.0 and 2", ["1", "2.50"], False, "MEAN( x )  between 1.0 and 2.5"),
        ("row_count_change<20 % WHERE x<20", ["35"], False, "row_count_change<35 % WHERE x<20"),
        ("freshness(ts, 24h)", ["5400"], False, "freshness(ts, 90m)"),
        ("distribution(x) STABLE WHERE y", ["0.2"], False, "distribution(x) STABLE(0.2) WHERE y"),
        ("x > 0 WHERE y", ["3"], False, "x > 0 ALLOW 3 WHERE y"),
        ("x > 0 WHERE y ALLOW 1 BY z", ["3"], True, "x > 0 WHERE y ALLOW 3% BY z"),
        ("x > 0", ["0.5"], True, "x > 0 ALLOW 0.5%"),
        ("x > 0 ALLOW.5%", ["1"], False, "x > 0 ALLOW 1%"),
    ],
)
def test_new_limits_change_only_their_own_characters(text, limits, percent, tuned):
    assert with_limits(text, list(map(Decimal, limits)), percent) == tuned


@pytest.mark.parametrize("text", ["30s", "90m", "36h", "14d"])
def test_a_duration_is_spelled_as_it_was_read(text):
    assert format_duration(parse_duration(text)) == text


@pytest.mark.parametrize("text", ["", "5", "m", "5m 3s", "-1d"])
def test_other_text_is_no_duration(text):
    with pytest.raises(InputError, match="no duration"):
        parse_duration(text)


@pytest.mark.parametrize(("pattern", "own"), [("x > y", "ALLOW 2%"), ("row_count_change < 5%", "VERSUS 7d AGO")])
def test_qualifiers_come_in_any_order(pattern, own):
    qualifiers = (own, "OVER LAST 1d OF t", "COMPLETE AFTER 6h", "BY a, b", "WHERE paid AND complete")
    rules = [parse_rule(" ".join((pattern, *order))) for order in permutations(qualifiers)]
    assert len({(rule.metric, rule.percent, rule.thresholds[0].limit) for rule in rules}) == 1
    assert rules[0].metric.where == "paid AND complete"
