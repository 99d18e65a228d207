import classad2
from hypothesis import given
from hypothesis import strategies as st

from vacuum.classads import string_expression

PIECES = st.sampled_from(['"', "\\", "$", "(", ")", "$$(", "n", " ", "é", "@end", "'", "%s"])


@given(st.lists(PIECES).map("".join))
def test_text_survives_both_syntaxes_and_offers_nothing_to_expand(text):
    expression = string_expression(text)
    assert classad2.ExprTree(expression).eval() == text
    assert classad2.parseOne(f"Text = {expression}\n", classad2.ParserType.Old).eval("Text") == text
    assert "$$" not in expression
