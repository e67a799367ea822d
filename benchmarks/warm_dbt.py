"""Runs in dbt's environment, and keeps dbt warm: builds once for each line of input, and prints the statuses.

The arguments are those of the build. Each build parses partially, which is how dbt sees an edit.
"""

import json
import sys

from dbt.cli.main import dbtRunner

runner = dbtRunner()
for _ in sys.stdin:
    outcome = runner.invoke(sys.argv[1:])
    if not outcome.success:
        sys.exit(f"dbt failed: {outcome.exception or outcome.result}")
    print(json.dumps({"statuses": [result.status for result in outcome.result]}), flush=True)
