"""Two real Ray nodes on loopback, with one CPU each. They live until standard input closes."""

import sys

from ray.cluster_utils import Cluster

from misstep.grading.executors.ray.cluster import kept_to_this_machine


def main():
    with kept_to_this_machine():
        cluster = Cluster()
        try:
            cluster.add_node(include_dashboard=False)
            second = cluster.add_node()
            print(cluster.address, flush=True)
            for _ in sys.stdin:
                cluster.remove_node(second, allow_graceful=False)
                print("lost", flush=True)
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    main()
