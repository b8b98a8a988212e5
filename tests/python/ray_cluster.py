"""Usage: ray_cluster.py local|nodes COMMAND...

Runs the command with Ray allowed, once sure that loopback is the only network. With `nodes`, it first starts a head
without CPUs and two worker nodes, and adds their --address to the command.
"""

import os
import socket
import subprocess
import sys

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    sys.exit("Ray is started only in a network namespace that has nothing but loopback")
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# On a busy machine, Ray gives up on its own processes before they have started.
os.environ.update(
    RAY_raylet_start_wait_time_s="300",
    RAY_agent_register_timeout_ms="300000",
    RAY_worker_register_timeout_seconds="300",
    RAY_health_check_failure_threshold="100",
)

command = sys.argv[2:]
if sys.argv[1] == "nodes":
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    for cpus in (0, 1, 1):
        cluster.add_node(num_cpus=cpus, include_dashboard=False, include_log_monitor=False, no_monitor=True)
    command += ["--address", cluster.address]
sys.exit(subprocess.run(command, check=False).returncode)
