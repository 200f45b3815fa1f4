"""A real Slurm with two nodes on loopback. Each node has a host name of its own."""

import contextlib
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from harness import TESTS, clean_environment

NODES = ["n1", "n2"]
SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=1
JobAcctGatherParams=OverMemoryKill
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1000
MpiDefault=none
SlurmdParameters=config_overrides
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[1]} CPUs=2 RealMemory=4000
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[2]} CPUs=2 RealMemory=4000
PartitionName=p Nodes=ALL Default=YES State=UP
"""


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for one in sockets:
            one.bind(("127.0.0.1", 0))
        return [one.getsockname()[1] for one in sockets]


def on_host(name, *command):
    """With a name of its own, which resolves to loopback."""
    script = f'hostname {name} && mount --bind "$0" /etc/hosts && exec "$@"'
    return ["unshare", "--uts", "--mount", "sh", "-c", script, TESTS / "fixtures/hosts", *command]


@contextlib.contextmanager
def cluster():
    """Gives the variables with which Slurm's commands find it."""
    assert os.geteuid() == 0, "Slurm's daemons need root"
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        (folder / "slurm.conf").write_text(SETTINGS.format(folder=folder, ports=free_ports(3)))
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        variables = {"SLURM_CONF": str(folder / "slurm.conf")}
        env = {**clean_environment(), **variables}
        env["PATH"] += ":/usr/sbin"
        log = stack.enter_context(open(folder / "log", "w"))

        def start(*command):
            daemon = stack.enter_context(subprocess.Popen(command, env=env, stdout=log, stderr=log))
            stack.callback(daemon.terminate)

        def wait_until(condition):
            deadline = time.monotonic() + 90
            while not condition():
                assert time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.2)

        def states():
            command = ["sinfo", "--Node", "--noheader", "--format=%t"]
            return subprocess.run(command, env=env, capture_output=True, text=True).stdout.split()

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
        start("munged", "-F", "-f", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists)
        start("slurmctld", "-D")
        for node in NODES:
            (folder / node).mkdir()
            start(*on_host(node, "slurmd", "-D", "-N", node))
        wait_until(lambda: states() == ["idle"] * len(NODES))
        yield variables
