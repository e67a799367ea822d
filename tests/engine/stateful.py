"""Runs a Hypothesis state machine on the same histories each time."""

import os

from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test


def try_histories(machine, steps):
    """Ten or more histories, which ONDATRA_TEST_HISTORIES asks for, are also twice as long."""
    examples = int(os.environ.get("ONDATRA_TEST_HISTORIES", 3))
    chosen = settings(
        max_examples=examples,
        stateful_step_count=steps if examples < 10 else 2 * steps,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    run_state_machine_as_test(machine, settings=chosen)
