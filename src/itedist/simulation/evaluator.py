"""The formula interpreter, and the functions and distributions that formulas may call.

A value is a scalar, an array of shape (row_count,), or a vector: an array of shape (component_count, row_count).
The parameter names of the functions and distributions are public, because formulas may pass keyword arguments.
"""

import ast
import functools
import inspect
import itertools
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from itedist.exceptions import InputError, format_suggestion

MAX_VECTOR_SIZE = 1000
PER_CLUSTER = "per_cluster"
type Value = Any


OPERATORS: dict[type[ast.AST], Callable[..., Value]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Not: lambda value: 1.0 * (value == 0),
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def _wrap_reduction(reduce: Callable[..., Value]) -> Callable[[Value], Value]:
    """Return a function that applies `reduce` over the components of a vector."""

    def reduce_components(vector: Value) -> Value:
        if np.ndim(vector) != 2:
            raise ValueError("takes a vector variable, such as one from mvnormal")
        return reduce(vector, axis=0)

    return reduce_components


def _wrap_unary(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """Restrict `function` to one argument, because a NumPy ufunc would treat a second one as `out`."""
    return lambda x: function(x)


def _wrap_extremum(function: np.ufunc) -> Callable[..., Value]:
    """Return a function that applies `function` over several values, or over the components of one vector."""

    def compute_extremum(a: Value, b: Value = None, *others: Value) -> Value:
        if b is not None:
            return functools.reduce(function, others, function(a, b))
        _require(np.ndim(a) == 2, "takes at least two values, or one vector")
        return function.reduce(a, axis=0)

    return compute_extremum


def _compute_beta_pdf(x: Value, a: Value, b: Value) -> Value:
    _require((a > 0) & (b > 0), "a and b must be positive")
    density = np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))
    return np.where((x < 0) | (x > 1), 0.0, density)


def _compute_beta_cdf(x: Value, a: Value, b: Value) -> Value:
    _require((a > 0) & (b > 0), "a and b must be positive")
    return special.betainc(a, b, np.clip(x, 0, 1))


REDUCTIONS = ("sum", "mean", "min", "max")  # given one argument, they reduce a vector to one value
FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: _wrap_unary(getattr(np, name)) for name in ("exp", "log", "log1p", "log10", "sqrt", "abs")},
    **{name: _wrap_unary(getattr(np, name)) for name in ("sin", "cos", "tan", "tanh")},
    **{name: _wrap_unary(getattr(np, name)) for name in ("sign", "floor", "ceil", "round")},
    "expit": _wrap_unary(special.expit),
    "logit": _wrap_unary(special.logit),
    "normal_cdf": _wrap_unary(special.ndtr),
    "normal_quantile": _wrap_unary(special.ndtri),
    "beta_pdf": _compute_beta_pdf,
    "beta_cdf": _compute_beta_cdf,
    "where": lambda condition, a, b: np.where(condition, a, b),
    "min": _wrap_extremum(np.minimum),
    "max": _wrap_extremum(np.maximum),
    "clip": lambda x, low, high: np.clip(x, low, high),
    "sum": _wrap_reduction(np.sum),
    "mean": _wrap_reduction(np.mean),
}


class Distributions:
    """The distributions of the formula language. Each draws one value per row, and its arguments may vary by row."""

    def __init__(self, rng: np.random.Generator, row_count: int) -> None:
        self._rng, self._row_count = rng, row_count

    def _draw(self, name: str, *arguments: Value) -> Value:
        """Call the generator method `name`, broadcasting `arguments` against shape (row_count,)."""
        shape = np.broadcast_shapes((self._row_count,), *map(np.shape, arguments))
        return getattr(self._rng, name)(*arguments, size=shape).astype(float, copy=False)

    def normal(self, mean: Value = 0.0, sd: Value = 1.0) -> Value:
        _require(~np.less(sd, 0), "the sd is negative")
        return self._draw("normal", mean, np.abs(sd))

    def uniform(self, low: Value = 0.0, high: Value = 1.0) -> Value:
        return self._draw("uniform", low, high)

    def bernoulli(self, p: Value) -> Value:
        _require((p >= 0) & (p <= 1), "p is outside [0, 1]")
        return (self._rng.random(np.broadcast_shapes((self._row_count,), np.shape(p))) < p).astype(float)

    def binomial(self, trials: Value, p: Value) -> Value:
        _require(trials == np.floor(trials), "trials is not a whole number")
        return self._draw("binomial", np.asarray(trials).astype(int), p)

    def categorical(self, *probabilities: Value) -> Value:
        """Draw category indices from 0, where `probabilities[k]` is the probability of category k."""
        _require(len(probabilities) >= 2, "takes a probability for each of at least two categories")
        _require(all(np.ndim(p) < 2 for p in probabilities), "takes no vector")
        _require(all(np.all(p >= 0) for p in probabilities), "a probability is negative")
        *bounds, total = itertools.accumulate(probabilities)
        _require(np.abs(total - 1) < 1e-6, "the probabilities do not add up to 1; write a third as 1/3")
        uniform_draws = self._draw("uniform", 0.0, 1.0)
        return sum(1.0 * (uniform_draws >= bound) for bound in bounds)

    def poisson(self, mean: Value) -> Value:
        return self._draw("poisson", mean)

    def lognormal(self, meanlog: Value = 0.0, sdlog: Value = 1.0) -> Value:
        return self._draw("lognormal", meanlog, sdlog)

    def exponential(self, mean: Value = 1.0) -> Value:
        return self._draw("exponential", mean)

    def gamma(self, shape: Value, scale: Value = 1.0) -> Value:
        return self._draw("gamma", shape, scale)

    def weibull(self, shape: Value, scale: Value = 1.0) -> Value:
        _require((shape > 0) & (scale >= 0), "shape must be positive, and scale must not be negative")
        return scale * self._draw("weibull", shape + np.zeros_like(scale))

    def beta(self, a: Value, b: Value) -> Value:
        return self._draw("beta", a, b)

    def chisquare(self, df: Value) -> Value:
        return self._draw("chisquare", df)

    def student_t(self, df: Value) -> Value:
        return self._draw("standard_t", df)

    def laplace(self, mean: Value = 0.0, scale: Value = 1.0) -> Value:
        return self._draw("laplace", mean, scale)

    def logistic(self, mean: Value = 0.0, scale: Value = 1.0) -> Value:
        return self._draw("logistic", mean, scale)

    def mvnormal(self, parts: Value, correlation: Value = 0.0) -> Value:
        """Draw equicorrelated standard normal components, shape (parts, row_count)."""
        independent = self._draw_standard_normals(parts)
        _require((correlation <= 1) & (1 + (parts - 1) * correlation >= 0), "this correlation is impossible")
        component_mean = independent.mean(axis=0)
        return (
            np.sqrt(1 - correlation) * (independent - component_mean)
            + np.sqrt(1 + (parts - 1) * correlation) * component_mean
        )

    def mvnormal_ar1(self, parts: Value, correlation: Value) -> Value:
        """Draw standard normal components i and j with correlation `correlation ** |i − j|`."""
        components = self._draw_standard_normals(parts)
        _require(np.abs(correlation) <= 1, "correlation must be from -1 to 1")
        for previous, component in itertools.pairwise(components):
            component[:] = correlation * previous + np.sqrt(1 - correlation**2) * component
        return components

    def _draw_standard_normals(self, parts: Value) -> Value:
        is_valid_size = np.ndim(parts) == 0 and 1 <= parts <= MAX_VECTOR_SIZE and parts == int(parts)
        _require(is_valid_size, f"the size must be a whole number from 1 to the limit of {MAX_VECTOR_SIZE}")
        return self._rng.standard_normal((int(parts), self._row_count))


DISTRIBUTIONS = [name for name in vars(Distributions) if not name.startswith("_")]


# R's and SciPy's names of a distribution's density, CDF and quantile function, such as dbeta and norm_ppf.
_DISTRIBUTION_FUNCTION_PATTERN = re.compile(
    rf"(?P<prefix>[dpq])_?(?P<family>{'|'.join(DISTRIBUTIONS)}|norm|lnorm|unif|exp|t|binom|pois|chisq|logis)"
    r"|(?P<stem>\w+?)_?(?P<suffix>pdf|pmf|density|cdf|ppf|quantile)"
)
_FUNCTION_KINDS = {"d": "pdf", "pmf": "pdf", "density": "pdf", "p": "cdf", "q": "quantile", "ppf": "quantile"}


def _suggest_function(name: str) -> str:
    """Return a hint for the unknown function `name`. A density, CDF or quantile is never matched to a random draw."""
    if match := _DISTRIBUTION_FUNCTION_PATTERN.fullmatch(name.lower()):
        family, kind = match["family"] or match["stem"], match["prefix"] or match["suffix"]
        if family in ("norm", "normal", "beta"):
            equivalent = f"{'beta' if family == 'beta' else 'normal'}_{_FUNCTION_KINDS.get(kind, kind)}"
            if equivalent in FUNCTIONS:
                return f"; did you mean {equivalent!r}?"
        available = (other for other in FUNCTIONS if other.endswith(("_pdf", "_cdf", "_quantile")))
        return f"; the densities, CDFs and quantile functions are {', '.join(available)}"
    # A name that resembles a distribution's may mean either, so the hint says which it is.
    hint = format_suggestion(name, [*FUNCTIONS, *DISTRIBUTIONS, PER_CLUSTER])
    return hint + (" It draws random values." if hint.endswith(tuple(f"{other!r}?" for other in DISTRIBUTIONS)) else "")


def _format_signature(name: str, function: Callable[..., Value]) -> str:
    """Return the call signature of a formula's function, such as `normal(mean=0, sd=1)`."""
    parameters = [
        "..."
        if parameter.kind is parameter.VAR_POSITIONAL
        else parameter.name + (f"={parameter.default:g}" if isinstance(parameter.default, float) else "")
        for parameter in inspect.signature(function).parameters.values()
    ]
    return f"{name}({', '.join(parameters)})"


def _require(condition: Value, message: str) -> None:
    if not np.all(condition):
        raise ValueError(message)


class Evaluator:
    """An interpreter for the syntax trees of `parse_formula`.

    Every value is a NumPy float, so a huge power overflows immediately, and a condition evaluates to 0 or 1.
    Operands are evaluated from left to right without short-circuiting, and keyword arguments before positional ones.
    This determines the order of random draws, so a change requires a new `SAMPLE_VERSION`.
    """

    def __init__(
        self, namespace: dict[str, Value], distributions: Distributions, per_cluster: Callable[[ast.expr], Value]
    ) -> None:
        self._namespace, self._per_cluster = namespace, per_cluster
        self._functions = FUNCTIONS | {name: getattr(distributions, name) for name in DISTRIBUTIONS}

    def evaluate(self, tree: ast.expr) -> Value:
        """Return the value of `tree`, which may contain NaN or infinity."""
        try:
            with np.errstate(all="ignore"):
                return self.evaluate_node(tree)
        except InputError:
            raise
        except ValueError:
            raise InputError("the formula mixes vectors of different sizes") from None

    def evaluate_node(self, node: ast.expr) -> Value:
        """Return the value of one subexpression. Subclasses override this to observe every node."""
        match node:
            case ast.Constant(float(number)):
                return np.float64(number)
            case ast.Name(name):
                return self._namespace[name]
            case ast.UnaryOp(op, operand):
                return OPERATORS[type(op)](self.evaluate_node(operand))
            case ast.BinOp(left, op, right):
                return OPERATORS[type(op)](self.evaluate_node(left), self.evaluate_node(right))
            case ast.BoolOp(op, operands):
                return 1.0 * functools.reduce(OPERATORS[type(op)], map(self.evaluate_node, operands))
            case ast.Compare(left, ops, comparators):
                pairs = itertools.pairwise([self.evaluate_node(operand) for operand in (left, *comparators)])
                conditions = [OPERATORS[type(op)](*pair) for op, pair in zip(ops, pairs, strict=True)]
                return 1.0 * functools.reduce(np.logical_and, conditions)
            case ast.Slice(lower, upper, step):
                return slice(*[None if bound is None else self.evaluate_node(bound) for bound in (lower, upper, step)])
            case ast.Subscript():
                return self._evaluate_subscript(node)
            case ast.Call(ast.Name(name), arguments, keywords):
                return self._evaluate_call(name, arguments, keywords)
        raise AssertionError(f"parse_formula accepted the unsupported node {ast.dump(node)}")

    def _evaluate_subscript(self, node: ast.Subscript) -> Value:
        """Return the components of a vector that an index or a slice selects."""
        vector, index = self.evaluate_node(node.value), self.evaluate_node(node.slice)
        if np.ndim(vector) != 2:
            raise InputError(f"{ast.unparse(node.value)} is no vector, so it takes no index")
        bounds = [index.start, index.stop, index.step] if isinstance(index, slice) else [index]
        has_invalid_bound = any(
            bound is not None and (np.ndim(bound) or bound % 1 or abs(bound) > len(vector)) for bound in bounds
        )
        if has_invalid_bound or (not isinstance(index, slice) and index == len(vector)):
            raise InputError(
                f"an index of {ast.unparse(node.value)} must be a whole number from 0 to {len(vector) - 1}"
            )
        integers: list[Any] = [None if bound is None else int(bound) for bound in bounds]
        return vector[slice(*integers) if isinstance(index, slice) else integers[0]]

    def _evaluate_call(self, name: str, arguments: list[ast.expr], keywords: list[ast.keyword]) -> Value:
        """Call the function or distribution `name`. The argument of `per_cluster` is passed unevaluated."""
        if name == PER_CLUSTER:
            if len(arguments) != 1 or keywords:
                raise InputError(f"{name}() takes one formula")
            return self._per_cluster(arguments[0])
        if name not in self._functions:
            raise InputError(f"unknown function {name!r}{_suggest_function(name)}")
        try:
            # `**x` has the key None, for which the call raises TypeError.
            keyword_values: dict[Any, Value] = {item.arg: self.evaluate_node(item.value) for item in keywords}
            values = [self.evaluate_node(argument) for argument in arguments]
            return self._functions[name](*values, **keyword_values)
        except InputError:
            raise
        except TypeError:
            signature = _format_signature(name, self._functions[name])
            raise InputError(f"{name}() does not take these arguments; its signature is {signature}") from None
        except (ValueError, OverflowError) as error:
            signature = _format_signature(name, self._functions[name])
            raise InputError(f"{name}(): {error}; its signature is {signature}") from None
