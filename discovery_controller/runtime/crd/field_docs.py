"""Reads the docstrings under a class's fields from its source.

Pydantic can do this as each class is defined, but that is most of the time that importing a
model takes, and only a CRD needs them.
"""

import ast
import inspect
from itertools import pairwise


def field_docs(cls: type) -> dict[str, str]:
    """By field name, inherited fields included. A field that is declared again starts afresh."""
    docs: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        if base.__module__.partition(".")[0] not in ("builtins", "typing", "pydantic"):
            docs |= _own_docs(base)
    return {name: text for name, text in docs.items() if text}


def _own_docs(cls: type) -> dict[str, str]:
    if not cls.__name__.isidentifier():  # Resource[Spec, Status] declares nothing.
        return {}
    try:
        source = inspect.getsource(cls)
    except (OSError, TypeError):  # Made at run time, or in a shell.
        return {}
    # An indented class parses as the body of a block; dedenting could fail on its strings.
    tree = ast.parse(f"if True:\n{source}" if source[0].isspace() else source)
    body = next(node.body for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    docs = {}
    for statement, following in pairwise([*body, None]):
        match statement, following:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                docs[name] = inspect.cleandoc(text)
            case ast.AnnAssign(ast.Name(name)), _:
                docs[name] = ""
    return docs
