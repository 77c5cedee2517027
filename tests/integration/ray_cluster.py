"""A Ray cluster of our own, on loopback, which talks to nothing else."""

import contextlib
import os
import secrets
import tempfile
from unittest import mock

LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def local_cluster(**head):
    """A head node that this process has joined. Ray must not have been imported before."""
    # A short path, since Ray's sockets go into it.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        environment = {
            "RAY_TMPDIR": folder,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            # On any system, this stops Ray from replacing loopback with the machine's address.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        with mock.patch.dict(os.environ, environment):
            import ray
            from ray.cluster_utils import Cluster

            assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported too early"
            cluster = Cluster()
            try:
                # Even with no dashboard and no usage reports, this server would ask the clouds'
                # metadata services where it is, and report that reporting is off.
                with mock.patch.object(ray._private.node.Node, "start_api_server"):
                    add_node(cluster, include_dashboard=False, no_monitor=True, **head)
                join(cluster)
                yield cluster
            finally:
                ray.shutdown()
                cluster.shutdown()


def join(cluster):
    import ray

    ray.init(cluster.address, _node_ip_address=LOOPBACK, log_to_driver=False, logging_level="ERROR")


def add_node(cluster, resources=None, **options):
    resources = {"TPU": 0, **(resources or {})}  # Ray would ask a metadata service about any.
    return cluster.add_node(node_ip_address=LOOPBACK, resources=resources, **options)
