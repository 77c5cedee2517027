"""A real S3 server on loopback, for the tests and the benchmark: SeaweedFS, or else moto's."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HOST = "127.0.0.1"
KEY, SECRET = "dummy-key", "dummy-secret"
START_SECONDS = 90


def offline_environment(environment):
    """Changes for the environment, so that a client finds no account and asks no other host."""
    unset = {name: None for name in environment if name.startswith("AWS_")}
    return unset | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_DEFAULT_REGION": "us-east-1",
        "NO_PROXY": HOST,
        "no_proxy": HOST,
    }


def find_weed():
    return os.environ.get("STREAMDS_WEED") or shutil.which("weed")


class Bucket:
    """The one bucket of a running server."""

    name = "data"
    url = f"s3://{name}"

    def __init__(self, port):
        import botocore.config
        import botocore.session

        self.port = port
        self.client = botocore.session.Session().create_client(
            "s3",
            endpoint_url=self.options()["endpoint_url"],
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            # SeaweedFS fails some uploads in its first seconds.
            config=botocore.config.Config(
                retries={"total_max_attempts": 4}, signature_version="s3v4"
            ),
        )

    def options(self, port=None):
        return {"key": KEY, "secret": SECRET, "endpoint_url": f"http://{HOST}:{port or self.port}"}

    def put(self, prefix, contents):
        """Store each of a dict's bytes under its key, and give the prefix's URL."""

        def put_one(key):
            self.client.put_object(Bucket=self.name, Key=f"{prefix}/{key}", Body=contents[key])

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(put_one, contents))
        return f"{self.url}/{prefix}"


@contextlib.contextmanager
def running(kind, folder):
    """Start "seaweedfs" or "moto" with its files in `folder`, and give its `Bucket`."""
    port, *others = free_ports(8)
    command = _seaweedfs(folder, port, others) if kind == "seaweedfs" else _moto(port)
    log = folder / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
    try:
        bucket = Bucket(port)
        with contextlib.closing(bucket.client):
            _wait_until_writable(bucket, server, log)
            yield bucket
    finally:
        server.kill()
        server.wait()
        for other in others:  # SeaweedFS has no flag for where these go.
            for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{other}.sock"):
                leftover.unlink()


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _seaweedfs(folder, port, other_ports):
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    user = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    parts = ["master.port", "volume.port", "filer.port"]
    ports = [*parts, *(f"{part}.grpc" for part in parts), "s3.port.grpc"]
    flags = {
        "dir": folder,
        "ip": HOST,
        "ip.bind": HOST,
        "master.telemetry": "false",
        "master.raftHashicorp": "true",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 16,
        "volume.minFreeSpace": "100MiB",
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.localSocket": "s3.sock",
        "s3.port": port,
        "s3.port.iceberg": 0,
        **dict(zip(ports, other_ports, strict=True)),
    }
    return [find_weed(), "server", *(f"-{name}={value}" for name, value in flags.items())]


def _moto(port):
    return [sys.executable, "-m", "moto.server", "-H", HOST, "-p", str(port)]


def _wait_until_writable(bucket, server, log):
    from botocore.exceptions import BotoCoreError, ClientError

    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(BotoCoreError, ClientError):
            if not bucket.client.list_buckets()["Buckets"]:
                bucket.client.create_bucket(Bucket=bucket.name)
            bucket.put("ready", {"probe": bytes(100_000)})
            return
        time.sleep(0.1)
    raise RuntimeError(f"the S3 server did not start:\n{log.read_text()[-3000:]}")
