"""Parsing and validation of formula syntax. The `evaluator` module defines the semantics."""

import ast
import functools
import warnings

from itedist.exceptions import InputError

MAX_FORMULA_LENGTH = 5000
MAX_FORMULA_DEPTH = 150

_ALLOWED_NODES = (
    *(ast.Constant, ast.Name, ast.Load, ast.Call, ast.keyword, ast.Subscript, ast.Slice),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.UnaryOp, ast.UAdd, ast.USub, ast.Not, ast.BoolOp, ast.And, ast.Or),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_SYNTAX_HINTS = {
    ast.BitXor: "write a power as **, not ^",
    ast.BitAnd: "write `and`, not &",
    ast.BitOr: "write `or`, not |",
    ast.IfExp: "write where(condition, a, b), not if and else",
    ast.Tuple: "a comma is allowed only between function arguments; the decimal separator is a point",
}


@functools.cache
def parse_formula(formula: str) -> ast.expr:
    """Return the validated syntax tree of `formula`, with every constant converted to float."""
    if len(formula) > MAX_FORMULA_LENGTH:
        raise InputError(f"the formula is longer than the limit of {MAX_FORMULA_LENGTH} characters; got {len(formula)}")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(" ".join(formula.split()), mode="eval").body
        _validate_node(tree, 0)
    except SyntaxError as error:
        raise InputError(f"cannot parse the formula {formula[:60]!r}: {error.msg}") from None
    except RecursionError, MemoryError:
        raise InputError(f"the formula is nested deeper than the limit of {MAX_FORMULA_DEPTH} levels") from None
    except OverflowError:
        raise InputError("a number in the formula is too large for a float") from None
    return tree


def _validate_node(node: ast.AST, depth: int) -> None:
    """Reject unsupported syntax under `node`, and convert its constants to float in place."""
    if depth > MAX_FORMULA_DEPTH:
        raise RecursionError
    if not isinstance(node, _ALLOWED_NODES):
        source = ast.unparse(node)[:60] or "this operator"
        raise InputError(_SYNTAX_HINTS.get(type(node), f"{source!r} is not allowed in a formula"))
    if isinstance(node, ast.Call) and (not isinstance(node.func, ast.Name) or node.func.id.startswith("_")):
        raise InputError(f"{ast.unparse(node.func)[:60]!r} is not a function that formulas may call")
    if isinstance(node, ast.Constant):
        if not isinstance(node.value, int | float):
            raise InputError(f"a constant in a formula must be a number; got {ast.unparse(node)[:60]}")
        node.value = float(node.value)
    for child in ast.iter_child_nodes(node):
        _validate_node(child, depth + 1)


@functools.cache
def normalize_formula(formula: str) -> str:
    """Return a canonical form that ignores whitespace, redundant parentheses, and `1` versus `1.0`."""
    # Without `show_empty`, Python versions omit different fields, which would change the storage keys.
    return ast.dump(parse_formula(formula), show_empty=True)


@functools.cache
def get_formula_names(formula: str) -> frozenset[str]:
    """Return the names that `formula` references, excluding function names."""
    return collect_names(parse_formula(formula))


def collect_names(tree: ast.expr) -> frozenset[str]:
    """Return the names that `tree` references, excluding function names."""
    nodes = list(ast.walk(tree))
    function_nodes = {node.func for node in nodes if isinstance(node, ast.Call)}
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name) and node not in function_nodes)
