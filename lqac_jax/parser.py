"""Reads the query language, a subset of OWL's Manchester syntax."""

import functools
import re

import lark

from lqac_jax import errors, expressions

MAX_TOKENS = 30_000
MAX_CHARACTERS = 1_000_000

_GRAMMAR = rf"""
?union: intersection ("or" intersection)*
?intersection: primary ("and" primary)*
?primary: "not" primary                  -> complement
        | role "some" primary            -> some
        | role "only" primary            -> only
        | role "value" name              -> value
        | "{{" (name ("," name)*)? "}}"  -> one_of
        | name                           -> concept
        | "(" union ")"
role: name | "inverse" name -> inverse | "inverse" "(" name ")" -> inverse
name: BARE -> bare | QUOTED -> quoted | IRI -> iri

BARE: /{expressions.BARE_NAME}/
QUOTED: /'(?:[^'\\]|\\.)*'/s
IRI: /<{expressions.IRI}>/
%ignore /\s+/
"""


@lark.v_args(inline=True)
class _Builder(lark.Transformer):
    def bare(self, token: str) -> str:
        return str(token)

    def quoted(self, token: str) -> str:
        return re.sub(r"\\(['\\])", r"\1", token[1:-1])

    def iri(self, token: str) -> str:
        return token[1:-1]

    def role(self, name: str) -> tuple[str, bool]:
        return name, False

    def inverse(self, name: str) -> tuple[str, bool]:
        return name, True

    def concept(self, name: str) -> expressions.Expression:
        return expressions.Concept(name)

    def one_of(self, *names: str) -> expressions.Expression:
        return expressions.OneOf(names)

    def some(self, role: tuple[str, bool], filler: expressions.Expression) -> expressions.Some:
        return expressions.Some(role[0], filler, role[1])

    def only(self, role: tuple[str, bool], filler: expressions.Expression) -> expressions.Only:
        return expressions.Only(role[0], filler, role[1])

    def value(self, role: tuple[str, bool], name: str) -> expressions.Expression:
        return self.some(role, self.one_of(name))

    def complement(self, operand: expressions.Expression) -> expressions.Expression:
        return expressions.Not(operand)

    def intersection(self, *operands: expressions.Expression) -> expressions.Expression:
        return expressions.And(operands)

    def union(self, *operands: expressions.Expression) -> expressions.Expression:
        return expressions.Or(operands)


@functools.cache
def _parser() -> lark.Lark:
    # The basic lexer reserves keywords everywhere, so `A and some` is an error, not a concept.
    return lark.Lark(_GRAMMAR, start="union", parser="lalr", lexer="basic", transformer=_Builder())


def parse(text: str) -> expressions.Expression:
    """Reads one expression.

    Raises:
        InputError: with the place of the mistake, or the limit that the text exceeds.

    >>> parse("borders value Peru")
    Some(relation='borders', filler=OneOf(names=('Peru',)), inverse=False)
    """
    if len(text) > MAX_CHARACTERS:
        raise errors.InputError(f"The query is longer than {MAX_CHARACTERS:,} characters.")
    if not text.strip():
        raise errors.InputError("The query is empty.")
    parser = _parser().parse_interactive(text)
    token = None
    try:
        for count, token in enumerate(parser.iter_parse()):  # noqa: B007
            if count >= MAX_TOKENS:
                raise errors.InputError(f"The query has more than {MAX_TOKENS:,} words and signs.")
        return parser.feed_eof(token)
    except lark.UnexpectedCharacters as error:
        hint = "quote is not closed" if error.char == "'" else "names go in single quotes"
        raise _mistake(text, error.pos_in_stream, hint) from None
    except lark.UnexpectedToken as error:
        position = len(text) if error.token.type == "$END" else error.token.start_pos
        raise _mistake(text, position, _expectation(error.token, parser.accepts())) from None


def _expectation(token: lark.Token, accepted: set[str]) -> str:
    if token.type == "BARE" and token.lower() in expressions.KEYWORDS:
        return f"keywords are lower case, as in '{token.lower()}'"
    if "BARE" in accepted:
        return "expected a name" + (" or an expression" if "NOT" in accepted else "")
    patterns = [_parser().get_terminal(name).pattern.value for name in accepted - {"$END"}]
    expected = "expected " + " or ".join(f"'{pattern}'" for pattern in sorted(patterns))
    return expected + ("; put a name with spaces in single quotes" if token.type == "BARE" else "")


def _mistake(text: str, position: int | None, hint: str) -> errors.InputError:
    rest = text[position:]
    place = f"column {len(text) - len(rest) + 1} ({rest[:20]!r})" if rest else "its end"
    return errors.InputError(f"Cannot read the query at {place}: {hint}.")
