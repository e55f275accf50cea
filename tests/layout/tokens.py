"""Splits Rust source into tokens, without its comments and test code."""

import re
from collections.abc import Iterator
from typing import NamedTuple

TOKEN = re.compile(
    r"""
      (?P<comment> //[^\n]* | /\*.*?\*/ )
    | (?P<string> [bc]?r(?P<hashes>\#*)".*?"(?P=hashes) | [bc]?"(?:\\.|[^"\\])*" )
    | (?P<char> b?'(?:\\.[^']*|[^'\\])' )
    | (?:r\#)?(?P<word> \w+ )
    | (?P<symbol> :: | \S )
    """,
    re.VERBOSE | re.DOTALL,
)
TEST_ATTRIBUTE = re.compile(r"(\w+::)?test(\(.*\))?|cfg\((test|all\(test,.*\))\)")
OPENING, CLOSING = ("(", "[", "{"), (")", "]", "}")
DEFINING_KEYWORDS = {"const", "enum", "fn", "static", "struct", "trait", "type"}


class Token(NamedTuple):
    kind: str
    text: str
    line: int


def tokenize(source: str) -> list[Token]:
    return list(_without_tests(list(_scan(source))))


def closing(tokens: list[Token], opening: int) -> int:
    """The index of the bracket that closes the one at `opening`."""
    depth = 0
    for index in range(opening, len(tokens)):
        depth += (tokens[index].text in OPENING) - (tokens[index].text in CLOSING)
        if depth == 0:
            return index
    raise ValueError(f"the bracket on line {tokens[opening].line} is never closed")


def _scan(source: str) -> Iterator[Token]:
    line, offset = 1, 0
    for match in TOKEN.finditer(source):
        line += source.count("\n", offset, match.start())
        offset = match.start()
        if match.lastgroup and match.lastgroup != "comment":
            yield Token(match.lastgroup, match[match.lastgroup], line)


def _without_tests(tokens: list[Token]) -> Iterator[Token]:
    index = 0
    while index < len(tokens):
        if [token.text for token in tokens[index : index + 2]] == ["#", "["]:
            end = closing(tokens, index + 1)
            if TEST_ATTRIBUTE.fullmatch("".join(it.text for it in tokens[index + 2 : end])):
                index = _after_item(tokens, end + 1)
                continue
        yield tokens[index]
        index += 1


def _after_item(tokens: list[Token], index: int) -> int:
    """The index after the item, field or variant that starts at `index`."""
    # A comma ends a field or a variant, but an item can have one among its generic parameters.
    is_item = False
    while (text := tokens[index].text) not in CLOSING:
        is_item = is_item or text in DEFINING_KEYWORDS or text == "impl"
        if text in OPENING:
            index = closing(tokens, index)
        index += 1
        if text in ("{", ";") or (text == "," and not is_item):
            break
    return index
