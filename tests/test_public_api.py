"""The public names have numpydoc docstrings, whose examples run."""

import doctest
import inspect

import pytest

import itedist

PUBLIC_FUNCTIONS = {name: value for name in itedist.__all__ if inspect.isfunction(value := getattr(itedist, name))} | {
    name: value
    for name, value in vars(itedist.ExtendedCausalForest).items()
    if inspect.isfunction(value) and not name.startswith("_")
}


@pytest.mark.parametrize("function", PUBLIC_FUNCTIONS.values(), ids=PUBLIC_FUNCTIONS)
def test_docstring_documents_parameters_and_return_value(function):
    docstring = inspect.getdoc(function)
    parameters = set(inspect.signature(function).parameters) - {"self"}
    assert [name for name in parameters if f"\n{name} : " not in docstring] == []
    assert "\nReturns\n-------\n" in docstring


@pytest.mark.parametrize("name", sorted(set(itedist.__all__) - {"OverlapWarning"}))
def test_docstring_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(getattr(itedist, name)), {}, name, None, None)
    results = doctest.DocTestRunner().run(example)
    assert (results.failed, results.attempted > 0) == (0, True)
