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

command = sys.argv[2:]
if sys.argv[1] == "nodes":
    from ray.cluster_utils import Cluster

    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
    for _ in range(2):
        cluster.add_node(num_cpus=1)
    command += ["--address", cluster.address]
sys.exit(subprocess.run(command, check=False).returncode)
