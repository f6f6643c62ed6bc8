"""Reads a TOML file into typed tables, with errors that name the key and the cure."""

import difflib
import os
import re
import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import inspect

from fieldswarm.errors import InputError

MAX_FILE_BYTES = 1_000_000

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
T = TypeVar("T")


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of settings. Raise ValueError in `__post_init__` to refuse a combination of keys."""


def suggest(word: str, known: Iterable[str]) -> str:
    choices = list(known)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.5)
    return f"did you mean `{nearest[0]}`?" if nearest else f"use one of {', '.join(choices)}"


def read_settings(path: Path, kind: type[T]) -> T:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than {MAX_FILE_BYTES} bytes; is this the right file?")
    try:
        content = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}; correct that line") from error
    return convert_settings(content, kind, str(path))


def beside(settings_path: Path, name: str) -> Path:
    """Where a name in a settings file points."""
    return settings_path.absolute().parent / os.path.expanduser(name)  # noqa: PTH111  Path's raises for `~stranger`


def import_from(*folders: Path) -> None:
    """Lets a user's own modules lie beside their settings, since a service has no PYTHONPATH."""
    sys.path += [name for folder in folders if (name := str(folder.absolute())) not in sys.path]


def anchor_files(settings_path: Path, table: dict[str, Any]) -> dict[str, Any]:
    """The table, with an absolute path for each key that ends in `_file`."""
    names = {key: name for key, name in table.items() if key.endswith("_file") and isinstance(name, str)}
    return table | {key: str(beside(settings_path, name)) for key, name in names.items()}


def convert_settings(content: Any, kind: type[T], source: str) -> T:
    try:
        return msgspec.convert(_in_lower_case(content, inspect.type_info(kind)), kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: {_explain(str(error), kind)}") from error


def _in_lower_case(content: Any, expected: inspect.Type) -> Any:
    """Wherever a word is one of a fixed few, its case does not matter."""
    node = _unwrap(expected)
    if isinstance(content, list) and isinstance(node, inspect.StructType):
        return [_in_lower_case(item, node) if isinstance(item, dict) else item for item in content]
    if isinstance(content, dict) and isinstance(node, inspect.StructType):
        known = {field.encode_name: field.type for field in node.fields if field.encode_name in content}
        return content | {name: _in_lower_case(content[name], kind) for name, kind in known.items()}
    return content.lower() if isinstance(content, str) and isinstance(node, inspect.LiteralType) else content


def _explain(complaint: str, kind: type) -> str:
    problem, _, location = complaint.partition(" - at `$")
    place = location.strip(".`")
    where = f" in [{place}]" if place else ""
    keys = _choices(kind, place)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        return f"unknown key `{unknown[1]}`{where}; {suggest(unknown[1], keys)}"
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f"`{missing[1]}` is missing{where}; add it"
    if wrong := re.fullmatch(r"Invalid enum value '(.*)'", problem, re.DOTALL):
        return f"`{place}` cannot be `{wrong[1]}`; {suggest(wrong[1], keys)}"
    problem = problem.replace("`float`", "a number").replace("`str`", "text").replace("`int`", "a whole number")
    return f"`{place}`: {problem}" if place else problem


def _choices(kind: type, place: str) -> list[str]:
    """The keys, or the fixed values, that may stand at a dotted place."""
    node = _unwrap(inspect.type_info(kind))
    for name in re.findall(r"[A-Za-z_]\w*", place):
        if isinstance(node, inspect.StructType):
            node = next((_unwrap(field.type) for field in node.fields if field.encode_name == name), node)
    if isinstance(node, inspect.LiteralType):
        return [str(value) for value in node.values]
    return [field.encode_name for field in node.fields] if isinstance(node, inspect.StructType) else []


def _unwrap(node: inspect.Type) -> inspect.Type:
    if isinstance(node, inspect.UnionType):
        return _unwrap(node.types[0])
    return _unwrap(node.item_type) if isinstance(node, inspect.CollectionType) else node
