import numpy as np
import pytest
from scipy import stats

from itedist.exceptions import InputError
from itedist.simulation.dgp import DataGeneratingProcess
from itedist.simulation.evaluator import Distributions, Evaluator
from itedist.simulation.formulas import parse_formula
from itedist.simulation.sampling import Draw


def evaluate_formula(formula, row_count=20_000, **variables):
    formulas = {"variables.result": formula} | {f"variables.{name}": text for name, text in variables.items()}
    return Draw(DataGeneratingProcess(formulas, [], {"n": row_count}), row_count, [0])["variables.result"]


@pytest.mark.parametrize(
    ("formula", "distribution"),
    [
        ("normal(1, sd=2)", stats.norm(1, 2)),
        ("uniform(1, 3)", stats.uniform(1, 2)),
        ("lognormal(1, 0.5)", stats.lognorm(0.5, scale=np.e)),
        ("exponential(2)", stats.expon(scale=2)),
        ("gamma(3, 2)", stats.gamma(3, scale=2)),
        ("weibull(1.5, 2)", stats.weibull_min(1.5, scale=2)),
        ("beta(2, 5)", stats.beta(2, 5)),
        ("chisquare(4)", stats.chi2(4)),
        ("student_t(3)", stats.t(3)),
        ("laplace(1, 2)", stats.laplace(1, 2)),
        ("logistic(1, 2)", stats.logistic(1, 2)),
        ("bernoulli(0.3)", stats.bernoulli(0.3)),
        ("binomial(5, 0.3)", stats.binom(5, 0.3)),
        ("poisson(2)", stats.poisson(2)),
        ("categorical(0.25, 0, 0.35, 0.4)", stats.rv_discrete(values=([0, 2, 3], [0.25, 0.35, 0.4]))),
    ],
)
def test_distribution_matches_scipy(formula, distribution):
    points = distribution.ppf([0.1, 0.3, 0.5, 0.7, 0.9])
    assert (evaluate_formula(formula)[:, None] <= points).mean(axis=0) == pytest.approx(
        distribution.cdf(points), abs=0.015
    )


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("normal_quantile(expit(x))", lambda x: stats.norm.ppf(stats.logistic.cdf(x))),
        ("beta_pdf(x, 2, 4)", stats.beta(2, 4).pdf),
        ("beta_cdf(x, 0.5, b=3)", stats.beta(0.5, 3).cdf),
        ("max(x, 0.5, -x)", lambda x: np.maximum(np.abs(x), 0.5)),
        ("min(0.2, x, 0, 1)", lambda x: np.minimum(x, 0)),
    ],
)
def test_function_matches_scipy(formula, function):
    assert evaluate_formula(formula, 200, x="normal()") == pytest.approx(
        function(evaluate_formula("x", 200, x="normal()"))
    )


def test_extremum_of_one_vector_is_over_its_components():
    vector = evaluate_formula("z", 50, z="mvnormal(4)")
    assert evaluate_formula("max(z) - min(z)", 50, z="mvnormal(4)") == pytest.approx(np.ptp(vector, axis=0))


def test_ar1_correlation_decays_with_distance():
    distances = np.abs(np.subtract.outer(range(4), range(4)))
    assert np.cov(evaluate_formula("mvnormal_ar1(4, -0.6)")) == pytest.approx((-0.6) ** distances, abs=0.04)


def test_weibull_draws_each_component_of_a_vector_scale():
    draws = evaluate_formula("weibull(2, 1 + 0 * z)", z="mvnormal(2)")
    assert np.corrcoef(draws)[0, 1] == pytest.approx(0, abs=0.03)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("dbeta(0.5, 2, 4)", "did you mean 'beta_pdf'"),
        ("pbeta(0.5, 2, 4)", "did you mean 'beta_cdf'"),
        ("qnorm(0.5)", "did you mean 'normal_quantile'"),
        ("dnorm(0)", "quantile functions are normal_cdf"),
        ("gamma_pdf(1, 2)", "quantile functions are normal_cdf"),
        ("dpoisson(1, 2)", "quantile functions are normal_cdf"),
        ("rbeta(2, 4)", "did you mean 'beta'. It draws random values"),
        ("normal(mu=1)", r"signature is normal\(mean=0, sd=1\)"),
        ("beta_pdf(1, 2)", r"signature is beta_pdf\(x, a, b\)"),
        ("max(1)", r"at least two values, or one vector; its signature is max\(a, b, ...\)"),
    ],
)
def test_error_gives_signature_or_equivalent_function(formula, message):
    with pytest.raises(InputError, match=message):
        evaluate_formula(formula, 3)


@pytest.mark.parametrize("correlation", [-0.2, 0.3])
def test_mvnormal_correlation_and_indexing(correlation):
    formula = f"mvnormal(4, {correlation})"
    assert np.cov(evaluate_formula(formula)) == pytest.approx(correlation + (1 - correlation) * np.eye(4), abs=0.04)
    assert evaluate_formula("sum(x[1:3]) - x[1] - x[-2]", x=formula) == pytest.approx(0)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("(x > 1) + (x > 0)", 2),
        ("-(0 < x < 3)", -1),
        ("x > 5 or not x > 5", 1),
        ("where(x == 2 and 1, 7, 8)", 7),
        ("2**-1 * n", 1.5),
    ],
)
def test_conditions_evaluate_to_zero_or_one(formula, expected):
    assert evaluate_formula(formula, row_count=3, x="2 + 0 * normal()").tolist() == [expected] * 3


def test_categorical_accepts_per_row_probabilities():
    categories = evaluate_formula("10 * x + categorical(0.5 * x, 1 - x, 0.5 * x)", x="bernoulli(0.5)")
    assert np.unique(categories).tolist() == [1, 10, 12]


def test_variable_shadows_constant_pi():
    assert evaluate_formula("cos(pi)", row_count=1).tolist() == [-1]
    assert evaluate_formula("pi", row_count=1, pi="0.3").tolist() == [0.3]


@pytest.mark.parametrize("operator", ["+", "-", "*", "/", "//", "%", "**", "==", "!=", "<", "<=", ">", ">="])
@pytest.mark.parametrize(("left", "right"), [(7.0, 2.0), (2.0, 2.0), (-7.0, 2.0)])
def test_binary_operator_matches_python(operator, left, right):
    formula = f"({left}) {operator} +{right}"
    assert evaluate_formula(formula, row_count=1).tolist() == [eval(formula)]


@pytest.mark.parametrize(
    ("formula", "combine"),
    [
        ("uniform() - uniform() / uniform()", lambda a, b, c: a - b / c),
        ("uniform() < uniform() < uniform()", lambda a, b, c: (a < b) & (b < c)),
        ("(0 and uniform()) + (1 or uniform()) + uniform()", lambda a, b, c: 1 + c),
        # Keyword arguments are evaluated before positional ones.
        ("clip(uniform(), high=uniform(), low=uniform())", lambda a, b, c: np.clip(c, b, a)),
    ],
)
def test_order_of_random_draws_is_stable(formula, combine):
    evaluator = Evaluator({}, Distributions(np.random.default_rng(0), 50), per_cluster=None)
    expected = combine(*np.random.default_rng(0).random((3, 50)))
    assert np.array_equal(evaluator.evaluate(parse_formula(formula)), expected)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("mvnormal(2) + mvnormal(3)", "vectors of different sizes"),
        ("normal(**1)", "does not take these arguments"),
        ("per_cluster(1, 2)", "takes one formula"),
        ("mvnormal(3)[0.5]", "from 0 to 2"),
        ("mvnormal(3)[2:1]", "empty vector"),
    ],
)
def test_invalid_formula_raises_input_error(formula, expected):
    with pytest.raises(InputError, match=expected):
        evaluate_formula(formula, row_count=5)
