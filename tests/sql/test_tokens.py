import duckdb
import pytest

from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.tokens import TokenKind, logic_digest, statements, strip_comments, tokenize


def digest(sql):
    return logic_digest(strip_comments(tokenize(sql)))


@pytest.mark.parametrize(
    "hiding", ["'a''\n-- no\n'", '"a""\n-- no\n"', "E'\\'\n-- no\n'", "$t$ $$\n-- no\n$t$", "/* /* */\n-- no\n*/"]
)
def test_dashes_in_strings_names_and_block_comments_start_no_comment(hiding):
    comments = [token.text for token in tokenize(f"SELECT {hiding} -- it's\n") if token.kind is TokenKind.COMMENT]
    assert comments == ["-- it's"]


def test_a_digest_ignores_comments_spacing_and_the_case_of_keywords():
    assert digest("SELECT sum(a) FROM t") == digest("select /* all */ SUM( a )\nfrom t; -- done")


@pytest.mark.parametrize("other", ["SELECT 'A' AS a", "SELECT 'a ' AS a", "SELECT 'a' AS A"])
def test_a_digest_sees_whatever_could_change_the_result(other):
    assert digest("SELECT 'a' AS a") != digest(other)


def test_a_script_is_split_at_semicolons_outside_strings():
    assert [each[-1].text for each in statements("SET a = ';';; -- ;\nSET b = 2")] == ["';'", "2"]


def test_quoted_text_stays_text():
    text = "a'\"; --\\"
    result = duckdb.sql(f"SELECT {literal(text)} AS {identifier(text)}")
    assert (result.columns, result.fetchall()) == ([text], [(text,)])


def test_a_backtick_name_is_one_token_whatever_it_holds():
    assert [token.value for token in tokenize("`it's a ``b``` -- note")] == ["it's a `b`", "-- note"]
