import numpy as np
import pandas as pd
import pytest

RNG = np.random.default_rng(0)
IS_POSITIVE = RNG.random(60) < 0.3
DATA = pd.DataFrame({"y": RNG.exponential(size=60), "a": RNG.integers(2, size=60), "x": RNG.normal(size=60)})


def encode_levels(negative, positive):
    return np.where(IS_POSITIVE, positive, negative)


@pytest.mark.parametrize(
    ("negative", "positive", "labels"),
    [
        (0, 1, None),
        ("N", "Y", None),
        ("Non-responder", "Responder", None),
        (2, 1, {1: "yes", 2: "no"}),
        (1, 0, {0: "Yes", 1: "No"}),
        (2, 1, {1: "Response", 2: "No response"}),
        (2, 1, {1: "Dead", 2: "Alive"}),
    ],
)
def test_labels_determine_level_that_counts_as_1(run_selection, negative, positive, labels):
    cohort = run_selection(DATA.assign(y=encode_levels(negative, positive)), labels=labels and {"y": labels})
    assert cohort.outcome.tolist() == IS_POSITIVE.tolist()
    assert cohort.positive_labels == {"y": labels[positive] if labels else str(positive)}


@pytest.mark.parametrize(
    ("negative", "positive", "labels"),
    [
        (2, 1, None),
        ("worse", "better", None),
        (1, 0, {0: "ja", 1: "nein"}),
        (2, 9, {2: "No", 9: "Refused"}),
        (0, 1, {0: "smoking", 1: "not smoking"}),
    ],
)
def test_unclear_direction_needs_outcome_level(run_selection, negative, positive, labels):
    data, value_labels = DATA.assign(y=encode_levels(negative, positive)), labels and {"y": labels}
    assert "specify the level that counts as 1 with --outcome-level" in run_selection(data, labels=value_labels)
    for level in {positive, labels[positive] if labels else positive}:
        assert run_selection(data, f"--outcome-level '{level}'", value_labels).outcome.tolist() == IS_POSITIVE.tolist()


def test_third_code_does_not_turn_yes_and_no_into_numbers(run_selection):
    data = DATA.assign(y=np.resize([1, 2, 3], 60))
    labels = {"y": {1: "Yes", 2: "No", 3: "Maybe"}}
    assert "codes are not a scale" in run_selection(data, labels=labels)
    assert run_selection(data, "--missing y=3", labels).outcome.dropna().tolist() == [1, 0] * 20


@pytest.mark.parametrize(
    ("outcome", "indicator", "is_ambiguous"),
    [
        ("futime", "death", True),
        ("OS_MONTHS", "OS_STATUS", True),
        ("PFI.time", "PFI", True),
        ("AVAL", "CNSR", True),
        ("time", "smoking_status", False),
        ("weight", "death", False),
    ],
)
def test_time_outcome_beside_event_indicator_needs_declaration(run_selection, outcome, indicator, is_ambiguous):
    data = DATA.rename(columns={"y": outcome}).assign(**{indicator: encode_levels(0, 1)})
    result = run_selection(data, f"--outcome {outcome} --features x")
    assert (isinstance(result, str) and f"give --event {indicator} with --horizon" in result) == is_ambiguous
    assert run_selection(data, f"--outcome {outcome} --uncensored").event is None


@pytest.mark.parametrize(
    ("name", "censored", "event", "needs_level"),
    [("death", 0, 1, False), ("status", "Censored", "Relapse", False), ("status", 1, 2, True), ("CNSR", 1, 0, True)],
)
def test_event_level_follows_from_labels_or_option(run_selection, name, censored, event, needs_level):
    data, flags = DATA.assign(**{name: encode_levels(censored, event)}), f"--event {name} --horizon 1"
    if needs_level:
        assert "the level that means that the event occurred" in run_selection(data, flags)
        flags += f" --outcome-level {event}"
    cohort = run_selection(data, flags)
    assert (cohort.event.tolist(), list(cohort.features)) == (IS_POSITIVE.tolist(), ["x"])


@pytest.mark.parametrize(
    ("columns", "flags", "message"),
    [
        ({}, "--outcome-level 1", "needs a binary outcome"),
        ({"y": encode_levels(1, 2)}, "--outcome-level 3", "must match exactly one level"),
        ({"e": 1}, "--event e", "--event needs --horizon"),
        ({}, "--horizon 1", "--horizon needs --event"),
        ({"e": 1}, "--event e --horizon 1 --uncensored", "not both"),
        ({"e": np.resize([0, 1, 2], 60)}, "--event e --horizon 1", "must have 2 levels"),
        ({"e": 1, "y": -DATA["y"]}, "--event e --horizon 1", "row 2: a time must be 0 or more"),
    ],
    ids=range(7),
)
def test_invalid_outcome_option_is_reported(run_selection, columns, flags, message):
    assert message in run_selection(DATA.assign(**columns), flags)
