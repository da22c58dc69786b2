"""Detection of formulas that combine a vector with one random draw, which could mean shared or independent noise."""

import ast
from collections.abc import Container

from itedist.exceptions import InputError
from itedist.simulation.evaluator import DISTRIBUTIONS, REDUCTIONS
from itedist.simulation.formulas import parse_formula
from itedist.simulation.sampling import is_random


def check_vector_noise(formula: str, vector_names: Container[str]) -> None:
    """Raise `InputError` if an operation of `formula` has a vector operand and an inline scalar random operand."""
    for node in ast.walk(parse_formula(formula)):
        if isinstance(node, ast.Subscript) or _get_function_name(node) in DISTRIBUTIONS:
            continue
        operands = _list_operands(node)
        vectors = [operand for operand in operands if _is_vector(operand, vector_names)]
        draws = [operand for operand in operands if operand not in vectors and is_random(ast.unparse(operand))]
        if vectors and draws:
            vector, draw = ast.unparse(vectors[0])[:60], ast.unparse(draws[0])[:60]
            raise InputError(
                f"{draw} is drawn once for all components of the vector {vector}, which is ambiguous. "
                f"For one shared draw, define the variable `noise: {draw}` and write `noise` in its place. "
                f"For independent draws, give the distribution a vector argument, as in `normal({vector}, 1)`"
            )


def _get_function_name(node: ast.AST) -> str | None:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else None


def _list_operands(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        return [*node.args, *(keyword.value for keyword in node.keywords)]
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]


def _is_vector(node: ast.expr, vector_names: Container[str]) -> bool:
    if isinstance(node, ast.Name):
        return node.id in vector_names
    if isinstance(node, ast.Subscript):
        return isinstance(node.slice, ast.Slice)
    name, operands = _get_function_name(node), _list_operands(node)
    if name in REDUCTIONS and len(operands) == 1:
        return False
    return name in ("mvnormal", "mvnormal_ar1") or any(_is_vector(operand, vector_names) for operand in operands)
