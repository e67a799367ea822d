"""Runs a Hypothesis state machine on the histories that tests/seeds.py chooses."""

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.seeds import seeds


def try_histories(machine, steps):
    """Ten or more histories, which ONDATRA_TEST_HISTORIES asks for, are also twice as long."""
    examples = len(seeds(3))
    chosen = settings(
        max_examples=examples,
        stateful_step_count=steps if examples < 10 else 2 * steps,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    first = seeds(3).start
    run_state_machine_as_test(seed(first)(machine) if first else machine, settings=chosen)
