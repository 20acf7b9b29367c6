"""A private Ray cluster that runs `serve run CONFIG` until its standard input closes."""

import sys

import ray
from ray.serve.scripts import run

if __name__ == "__main__":
    folder, config = sys.argv[1:]
    ray.init(
        address="local",
        namespace="serve",
        num_cpus=2,
        num_gpus=2,
        # Ray asks a metadata server about any TPU that it finds.
        resources={"TPU": 0},
        object_store_memory=80 * 2**20,
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        _temp_dir=folder,
    )
    try:
        run.main([config, "--non-blocking"], standalone_mode=False)
        sys.stdin.read()
    finally:
        ray.shutdown()
