"""The very commands of docker/compose.yaml, each on a host of its own, with one worker cut off mid-run.

Every host is a network namespace. Only the runner's has the study and the store under /srv.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import yaml

from benchmarks.timing import report
from benchmarks.trials import common

_HOSTS = {name: f"10.77.0.{n}" for n, name in enumerate(["scheduler", "worker1", "worker2", "runner"], 1)}
_SERVICES = yaml.safe_load((Path(__file__).parents[2] / "docker/compose.yaml").read_text())["services"]
_WITHOUT_FILES = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs /srv && exec "$@"', "sh"]


def _command(service):
    return shlex.split(re.sub(r"\$\{\w+:-(\w+)\}", r"\1", _SERVICES[service]["command"]))


def _build_network():
    common.call("ip link add switch up type bridge")
    for host, address in _HOSTS.items():
        common.call(f"ip netns add {host}")
        common.call(f"ip link add {host} master switch up type veth peer name eth0 netns {host}")
        common.call(f"ip -n {host} address add {address}/24 dev eth0")
        for device in ("lo", "eth0"):
            common.call(f"ip -n {host} link set {device} up")


def _on(host):
    return ["ip", "netns", "exec", host, *([] if host == "runner" else _WITHOUT_FILES)]


def main():
    common.isolate(__spec__.name)
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        for private in ("/run", "/srv"):
            common.call(f"mount -t tmpfs tmpfs {private}")
        common.call("mkdir /run/keys /srv/study /srv/results")
        common.name_hosts("/run", _HOSTS)
        _build_network()
        expected = common.undisturbed(common.write_study("/srv/study", 5000, name="starter"), folder)
        store = "/srv/results/starter.zarr"
        subprocess.run(_command("keys"), check=True)
        assert subprocess.run([*_on("worker1"), "test", "-e", "/srv/study/bank.csv"]).returncode == 1
        for host in ("scheduler", "worker1", "worker2"):
            stack.enter_context(common.started(*_on(host), *_command(host.rstrip("12"))))
        driver = stack.enter_context(common.started(*_on("runner"), *_command("runner"), stderr=None))
        common.wait_until(lambda: driver.poll() is not None or common.done_cells(store) > 3000)
        links = common.call("ip netns exec worker1 ss --no-header --tcp state established")
        assert ":8786" in links, "the worker to be cut off has not joined"
        common.call("ip link set worker1 nomaster")  # packets vanish, and no connection is closed
        done, cut = common.done_cells(store), time.monotonic()
        assert driver.wait(300) == 0
        report("Cells done when a worker was cut off", f"{done:,} of {expected['done'].size:,}")
        report("Seconds from then until the run ended", f"{time.monotonic() - cut:.0f}")
        common.check_store(store, expected, whole=True)
    report("Identical to an undisturbed run", "yes")


if __name__ == "__main__":
    main()
