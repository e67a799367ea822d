import time
from decimal import Decimal

import pytest

from ondatra_tui.redaction import redact
from ondatra_tui.text import Unit, did_you_mean, format_value, one_line, printable


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgres://me:hunter2@db/shop", "postgres://***@db/shop"),
        ("https://token@example.com/a@b", "https://***@example.com/a@b"),
        ("https://me@example.com:p@ss#1@example.com/", "https://***@example.com/"),
        ("'s3://KEY:ab/cd+e@bucket/a.csv'", "'s3://***@bucket/a.csv'"),
        ("https://x/a?X-Amz-Signature=abc&v=1&sig=d", "https://x/a?X-Amz-Signature=***&v=1&sig=***"),
        ("https://x/a?apiKey=a&accessToken=b&key=c", "https://x/a?apiKey=***&accessToken=***&key=***"),
        ("s3://x/a?s3_access_key_id=a&AWSAccessKeyId=b", "s3://x/a?s3_access_key_id=***&AWSAccessKeyId=***"),
        ("md:shop?motherduck_token=abc", "md:shop?motherduck_token=***"),
        ("AccountName=a;AccountKey=ab+/c==;Suffix=x", "AccountName=a;AccountKey=***;Suffix=x"),
        ('host=h password="a \\" b" port=1', "host=h password=*** port=1"),
        ("db_password=a PGPASSWORD=b client_secret=c", "db_password=*** PGPASSWORD=*** client_secret=***"),
        ("https://x/cb#access_token=abc&state=1", "https://x/cb#access_token=***&state=1"),
        ("Password=ab c&d;Server=h", "Password=***;Server=h"),
        ("Server=h;Password=ab cd", "Server=h;Password=***"),
        ("Driver=x;PWD={a;b}}c};UID=me", "Driver=x;PWD=***;UID=me"),
        ("password='cut sho", "password=***"),
        ('{"user": "me", "password": "a b"}', '{"user": "me", "password": "***"}'),
        ("user=me password=hunter2 port=1", "user=me password=*** port=1"),
        ("host = db password = 'a \\' b' port = 1", "host = db password = *** port = 1"),
    ],
)
def test_credentials_are_masked(text, shown):
    assert redact(text) == redact(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "me@example.com",
        "https://example.com/@me",
        "https://example.com:8080/@me",
        "https://example.com?to=me@example.com",
        '{"site":"https://example.com","mail":"me@example.com"}',
        "https://example.com,me@example.com",
        "https://example.com/?turkey=1&author=me&design=new",
        "CHECK (password = repeated)",
        "password != ''",
        "token=word AND sort_key=1",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "piece",
    [
        "://",
        "://a:",
        "://a:/",
        "a",
        "?a-",
        "&_",
        "password='\\",
        "host ",
        " ",
        "@:",
        "#a",
        ";a",
        "pwd={",
        "pwd=a ",
        'pwd":',
    ],
)
def test_masking_is_linear(piece):
    start = time.process_time()
    redact("=?://" + piece * (100_000 // len(piece)))
    assert time.process_time() - start < 3


def test_escape_codes_are_spelled_out():
    assert printable("\x1b[2Jå\u202e\n") == "\\x1b[2Jå\\u202e\n"
    assert one_line("a\nbcdef", 5) == "a↵bc…"


@pytest.mark.parametrize(
    ("value", "unit", "shown"),
    [
        (1204, Unit.ROWS, "1,204"),
        (0.17251, Unit.NUMBER, "0.173"),
        (Decimal("12.5"), Unit.PERCENT, "12.5%"),
        (11_520, Unit.SECONDS, "3.2h"),
        (float("inf"), Unit.PERCENT, "inf%"),
        (None, Unit.NUMBER, "–"),
    ],
)
def test_a_value_takes_a_few_characters(value, unit, shown):
    assert format_value(value, unit) == shown


def test_only_a_near_name_is_suggested():
    assert did_you_mean("PRISE", ["id", "Price"]) == "; did you mean Price?"
    assert did_you_mean("zzz", ["id", "Price"]) == ""
