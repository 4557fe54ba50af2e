"""A sweep through a real one-node SLURM, its job cancelled on the way. Needs slurmctld, slurmd and sbatch."""

import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks.timing import report
from benchmarks.trials import common

_CONFIG = """
ClusterName=trial
SlurmctldHost=node(127.0.0.2)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
KillWait=5
NodeName=node NodeAddr=127.0.0.2 CPUs=2 RealMemory=8000
PartitionName=main Nodes=node Default=YES State=UP
"""


def _jobs():
    return common.call("squeue --noheader --format=%i").split()


def _is_ready():
    return "idle" in subprocess.run(["sinfo"], capture_output=True, text=True).stdout


def main():
    common.isolate(__spec__.name)
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        common.call("mount -t tmpfs tmpfs /run")
        common.call("hostname node")
        common.call("ip address add 127.0.0.2/8 dev lo")
        common.name_hosts("/run", {"node": "127.0.0.2"})
        (state := folder / "slurm").mkdir()
        (state / "slurm.conf").write_text(_CONFIG.format(folder=state))
        os.environ["SLURM_CONF"] = str(state / "slurm.conf")
        for daemon in ("slurmctld", "slurmd"):
            stack.enter_context(common.started(daemon, "-D", stdout=subprocess.DEVNULL))
        study, store = common.write_study(folder, 5000), folder / "results.zarr"
        expected = common.undisturbed(study, folder)
        common.wait_until(_is_ready, 60, pause=1)
        options = ["--slurm=jobs=2", "--slurm=cores=2", f"--slurm=logs={folder}/job logs"]
        driver = stack.enter_context(common.running(study, store, *options))
        common.wait_until(lambda: driver.poll() is not None or common.done_cells(store) > 2000)
        assert driver.poll() is None, driver.stderr.read()
        listening = {
            each.laddr.ip
            for each in psutil.net_connections()
            if each.status == "LISTEN" and ("python" in psutil.Process(each.pid).exe())
        }
        report("Addresses that the driver and workers listen on", ", ".join(sorted(listening)))
        assert listening == {"127.0.0.1", "127.0.0.2"}
        common.call(f"scancel {_jobs()[0]}")
        report(
            "Cells done when the job was cancelled",
            f"{common.done_cells(store):,} of {expected['done'].size:,}",
        )
        code, messages = driver.wait(300), driver.stderr.read()
        print(messages)
        assert code == 0 and messages.count("Submitted") > 1
        common.check_store(store, expected, whole=True)
        common.wait_until(lambda: not _jobs(), 30, pause=1)
    report("Identical to an undisturbed run, and no job is left", "yes")


if __name__ == "__main__":
    main()
