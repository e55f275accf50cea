"""A crate's tree of modules, and the module that defines each item that they refer to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from layout.tokens import CLOSING, DEFINING_KEYWORDS, OPENING, Token, closing, tokenize

Segments = tuple[str, ...]

# serde and clap take paths as strings.
PATH_IN_STRING = re.compile(r'"((?:crate|super)(?:::\w+)+)"')


class Reference(NamedTuple):
    segments: Segments
    line: int


@dataclass
class Module:
    path: Segments
    file: Path
    tokens: list[Token] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    defined: set[str] = field(default_factory=set)
    imported: dict[str, Segments] = field(default_factory=dict)
    globs: list[Segments] = field(default_factory=list)


class Target(NamedTuple):
    """A module, or an item that the module defines."""

    module: Segments
    is_item: bool


class Import(NamedTuple):
    source: Segments
    target: Target
    description: str


class Crate:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.modules: dict[Segments, Module] = {}
        self._read((), root, tokenize(root.read_text()))

    def imports(self) -> Iterator[Import]:
        """Every path that leads to this crate's own code, in a `use` or anywhere else."""
        for module in self.modules.values():
            for segments, line in module.references:
                target = self._resolve(module.path, segments, frozenset())
                # A lone word that matches a module's name is a variable or a field.
                if target and (target.is_item or len(segments) > 1):
                    description = f"{module.file}:{line}: {'::'.join(segments)}"
                    yield Import(module.path, target, description)

    def _read(self, path: Segments, file: Path, tokens: list[Token]) -> None:
        module = self.modules[path] = Module(path, file)
        index = depth = 0
        while index < len(tokens):
            token, end = tokens[index], index + 1
            previous = tokens[index - 1].text if index else ""
            if token.text == "mod":
                end = self._read_child(module, tokens, index + 1)
                module.tokens.append(tokens[index + 1])
                index = end
                continue
            if token.text == "use" and tokens[end].text != "<":
                end = _read_use(module, tokens, end, ())
            elif token.kind == "word" and previous in DEFINING_KEYWORDS and depth == 0:
                module.defined.add(token.text)
            elif token.kind == "word" and previous not in (".", "::"):
                segments, end = _read_path(tokens, index)
                module.references.append(Reference(segments, token.line))
            elif match := PATH_IN_STRING.fullmatch(token.text):
                module.references.append(Reference(tuple(match[1].split("::")), token.line))
            depth += (token.text in OPENING) - (token.text in CLOSING)
            module.tokens += tokens[index:end]
            index = end

    def _read_child(self, parent: Module, tokens: list[Token], index: int) -> int:
        """Reads the module whose name is at `index`, and returns the index after it."""
        path = (*parent.path, tokens[index].text)
        if tokens[index + 1].text == "{":
            end = closing(tokens, index + 1)
            self._read(path, parent.file, tokens[index + 2 : end])
            return end + 1
        stem = self.root.parent.joinpath(*path)
        file = stem / "mod.rs" if (stem / "mod.rs").exists() else stem.with_suffix(".rs")
        self._read(path, file, tokenize(file.read_text()))
        return index + 2

    def _resolve(
        self, start: Segments, segments: Segments, visited: frozenset[Segments]
    ) -> Target | None:
        """Where a path leads from the module `start`, or None if it leaves the crate."""
        target = Target(start, is_item=False)
        for name in segments:
            if name == "crate":
                target = Target((), is_item=False)
            elif name == "super":
                target = Target(target.module[:-1], is_item=False)
            elif name not in ("self", "*"):
                module = self.modules[target.module]
                found = self._look_up(module, name, visited)
                if found is None and module.path != start and name not in module.imported:
                    # Only a macro can have defined it.
                    return Target(module.path, is_item=True)
                if found is None or found.is_item:
                    return found
                target = found
        return target

    def _look_up(self, module: Module, name: str, visited: frozenset[Segments]) -> Target | None:
        path = (*module.path, name)
        if path in self.modules:
            return Target(path, is_item=False)
        if name in module.defined:
            return Target(module.path, is_item=True)
        if path in visited:
            return None
        visited |= {path}
        if name in module.imported:
            return self._resolve(module.path, module.imported[name], visited)
        for glob in module.globs:
            source = self._resolve(module.path, glob, visited)
            if source and not source.is_item:
                found = self._look_up(self.modules[source.module], name, visited)
                if found:
                    return found
        return None


def _read_path(tokens: list[Token], index: int) -> tuple[Segments, int]:
    """The path that starts at `index`, and the index after it."""
    segments = [tokens[index].text]
    index += 1
    while (
        index + 1 < len(tokens) and tokens[index].text == "::" and tokens[index + 1].kind == "word"
    ):
        segments.append(tokens[index + 1].text)
        index += 2
    return tuple(segments), index


def _read_use(module: Module, tokens: list[Token], index: int, prefix: Segments) -> int:
    """Adds the `use` tree at `index` to the module, and returns the index after it."""
    if tokens[index].text == "{":
        end = closing(tokens, index)
        while index + 1 < end:
            index = _read_use(module, tokens, index + 1, prefix)
        return end + 1
    line = tokens[index].line
    segments, index = _read_path(tokens, index)
    segments = prefix + segments
    if tokens[index].text == "::":
        return _read_use(module, tokens, index + 1, segments)
    module.references.append(Reference(segments, line))
    if tokens[index].text == "as":
        module.imported[tokens[index + 1].text] = segments
        return index + 2
    if segments[-1] == "*":
        module.globs.append(segments[:-1])
    else:
        module.imported[segments[-2] if segments[-1] == "self" else segments[-1]] = segments
    return index
