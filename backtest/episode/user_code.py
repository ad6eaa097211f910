"""The user's own answer and tools: from Python objects to schemas that a provider takes."""

import ast
import hashlib
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, PydanticUserError, RootModel, create_model

from ...schemas import TOOL_SCHEMAS
from ..questions.errors import StudyError

_MAX_NESTING = 10
# Some providers refuse any other keyword. Pydantic still checks all that the function asks for.
_KEYWORDS = ("type", "description", "enum", "required")
_HINTS = ("format", "minimum", "maximum", "const")


class UserTool(NamedTuple):
    schema: dict[str, Any]
    function: Callable[..., Any] | None = None
    arguments: type[BaseModel] | None = None
    """A replay needs only the schema."""


class UserCode(NamedTuple):
    answer: type[BaseModel] | None = None
    tools: Sequence[UserTool] = ()
    digest: str | None = None
    """The digest covers the file that defines them, and the modules beside it that it imports."""

    @property
    def defaults(self) -> list[dict[str, Any]]:
        """Return the defaults of each tool's parameters, where a key is often kept."""
        models = (tool.arguments for tool in self.tools if tool.arguments)
        return [{name: field.default for name, field in each.model_fields.items()} for each in models]


def load(path: Path) -> UserCode:
    """Run the user's file, and return what it defines. Raise StudyError if that cannot be used."""
    spec = importlib.util.spec_from_file_location("backsearch_definitions", path.absolute())
    if not (spec and spec.loader and path.is_file()):
        raise StudyError(f"--define needs a Python file, and {path} is not one.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.absolute().parent))  # for the modules beside it; last, so that it hides none
    try:
        sources = _sources(path.absolute())
        spec.loader.exec_module(module)
    except StudyError:
        raise
    except (Exception, SystemExit) as error:
        lines = [
            each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == spec.origin
        ]
        place = f" at line {lines[-1]}" if lines else ""
        raise StudyError(f"{path} failed{place} with {type(error).__name__}: {error}") from None
    if not (hasattr(module, "Answer") or hasattr(module, "TOOLS")):
        raise StudyError(f"{path} defines neither Answer nor TOOLS.")
    try:
        code = checked(getattr(module, "Answer", None), getattr(module, "TOOLS", ()))
    except ValueError as error:
        raise StudyError(f"{path}: {error}") from None
    return code._replace(digest=hashlib.sha256("\n".join(sources).encode()).hexdigest())


def _sources(path: Path) -> list[str]:
    """Return the code of a file and of the modules beside it that it imports, without comments or layout."""
    paths, sources = [path], []
    for each in paths:
        tree = ast.parse(each.read_bytes(), each)
        sources.append(ast.unparse(tree))
        for name in _imports(tree):
            sibling = _module_beside(path, name)
            if sibling and sibling not in paths:
                found = importlib.util.find_spec(name)
                if found and not (found.origin and sibling.samefile(found.origin)):
                    raise StudyError(
                        f"{each.name} imports {name}, and would get Hermes's or Python's module of that "
                        f"name in place of your {sibling.relative_to(path.parent)}. Rename yours."
                    )
                paths.append(sibling)
    return sources


def _module_beside(path: Path, name: str) -> Path | None:
    for file in (path.with_name(f"{name}.py"), path.with_name(name) / "__init__.py"):
        if file.is_file():
            return file
    return None


def _imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name.partition(".")[0] for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def checked(answer: object, functions: object) -> UserCode:
    """Check the user's answer and tools, and give each tool its schema. Raise ValueError."""
    if not isinstance(functions, list | tuple) or not all(map(callable, functions)):
        raise ValueError("The tools must be a list of functions.")
    tools = [_tool(function) for function in functions]
    if len({tool.schema["name"] for tool in tools}) < len(tools):
        raise ValueError("Two of the tools have the same name.")
    if answer is None:
        return UserCode(None, tools)
    if not (isinstance(answer, type) and issubclass(answer, BaseModel)) or issubclass(answer, RootModel):
        raise ValueError("The answer must be a class derived from pydantic's BaseModel.")
    try:
        answer.model_json_schema()
    except PydanticUserError as error:
        raise ValueError(f"The answer has no JSON schema: {error.message}") from None
    return UserCode(answer, tools)


def _tool(function: Callable[..., Any]) -> UserTool:
    name = getattr(function, "__name__", "")
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", name, re.ASCII):
        raise ValueError(f"The tool {function!r} needs a plain name. Write it with def.")
    if name in TOOL_SCHEMAS:
        raise ValueError(f"The plugin already has a tool named {name}. Give yours another name.")
    try:
        parameters = dict(inspect.signature(function, eval_str=True).parameters)
        if any(
            each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) for each in parameters.values()
        ):
            raise ValueError(f"Each parameter of the tool {name} must be one that can be passed by name.")
        if not parameters.pop("as_of", None):
            raise ValueError(f"The tool {name} has no parameter as_of, so it cannot keep to the cutoff.")
        if bare := [each.name for each in parameters.values() if each.annotation is each.empty]:
            raise ValueError(f"The parameter {bare[0]} of the tool {name} needs a type annotation.")
        fields: dict[str, Any] = {}
        for each in parameters.values():
            default = ... if each.default is each.empty else each.default
            fields[each.name] = (each.annotation, default)
        arguments = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
        whole = arguments.model_json_schema()
    except (NameError, PydanticUserError) as error:
        raise ValueError(f"The parameters of the tool {name} cannot be put as JSON: {error}") from None
    about = {"name": name, "description": inspect.getdoc(function) or name}
    return UserTool(about | {"parameters": _plain(whole, whole.get("$defs", {}), 0)}, function, arguments)


def _plain(schema: dict[str, Any], definitions: dict[str, Any], depth: int) -> dict[str, Any]:
    """Return a schema without references or alternatives. The first alternative stands for them all."""
    if depth > _MAX_NESTING:
        raise ValueError("A tool's parameter is nested too deeply.")
    if choices := [each for each in schema.get("anyOf", ()) if each.get("type") != "null"]:
        schema = choices[0] | schema
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    plain: dict[str, Any] = {"type": "string"} | {word: schema[word] for word in _KEYWORDS if word in schema}
    hints = [f"{word} {schema[word]}" for word in _HINTS if schema.get(word) is not None]
    if isinstance(schema.get("default"), int | float):  # any other default may be a key
        hints.append(f"default {schema['default']}")
    if hints:
        plain["description"] = f"{schema.get('description', '')} ({', '.join(hints)})".strip()
    if plain["type"] == "array":
        plain["items"] = _plain(schema.get("items", {}), definitions, depth + 1)
    if plain["type"] == "object":
        properties = schema.get("properties", {}).items()
        plain["properties"] = {name: _plain(each, definitions, depth + 1) for name, each in properties}
    return plain
