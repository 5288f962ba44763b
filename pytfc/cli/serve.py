"""`pytfc serve`."""

import argparse
import signal
import sys

from pytfc._cluster._server import ClusterSpec, Server, Tls

_ENDINGS = {signal.SIGTERM, signal.SIGINT}


def _cluster(options: argparse.Namespace) -> ClusterSpec:
    if options.cluster:
        jobs = {}
        for text in options.cluster:
            job, _, addresses = text.rpartition("=")
            jobs[job.strip() or "worker"] = [address for address in addresses.split(",") if address.strip()]
        return ClusterSpec(jobs, options.job, options.task or 0)
    try:
        cluster = ClusterSpec.from_tf_config()
    except ValueError as error:
        raise ValueError(f"Describe the cluster with --cluster, or in TF_CONFIG. {error}") from None
    return cluster.for_task(
        options.job or cluster.job, cluster.task if options.task is None else options.task
    )


def main(options: argparse.Namespace) -> int:
    cluster = _cluster(options)
    files = (options.tls_authority, options.tls_certificate, options.tls_key)
    if any(files) and not all(files):
        raise ValueError("TLS needs all of --tls-authority, --tls-certificate and --tls-key")
    tls = Tls(*files) if all(files) else None
    if sys.platform == "win32":
        raise ValueError("A server needs the grpc module, which pytfc for Windows lacks")
    signal.pthread_sigmask(signal.SIG_BLOCK, _ENDINGS)
    with Server(
        cluster, threads=options.threads, cpus=options.cpus, tls=tls, insecure=options.insecure
    ) as server:
        print(f"Serving {cluster.name} at {server.target}", flush=True)
        signal.sigwait(_ENDINGS)
    return 0
