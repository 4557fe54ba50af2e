"""With this folder on their path, processes of a run give the cells in $TEST_FAULTS a fault.

It is JSON: {"crash": [replications], "sleep": seconds for every cell}.
"""

import json
import os
import time

if os.environ.get("TEST_FAULTS"):
    import psutil

    from thetagrid.condition.simulator import Simulator

    faults, simulate = json.loads(os.environ["TEST_FAULTS"]), Simulator.simulate

    def with_faults(self, replications):
        time.sleep(faults.get("sleep", 0) * len(replications))
        if set(replications) & set(faults.get("crash", ())):
            psutil.Process().kill()
        return simulate(self, replications)

    Simulator.simulate = with_faults
