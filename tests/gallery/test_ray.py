import os
import signal

import numpy as np
import psutil
import pyarrow.parquet
import pytest

import crossview
from crossview.distributed import jobs


@pytest.fixture(scope="module")
def address():
    """Two nodes on loopback."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system, this keeps Ray on 127.0.0.1
        import ray
        from ray.cluster_utils import Cluster

        cluster, node = Cluster(), {"num_cpus": 1, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
        try:
            cluster.add_node(**node, include_dashboard=False)
            cluster.add_node(**node)
            ray.init(cluster.address, log_to_driver=False)
            yield cluster.address
        finally:
            ray.shutdown()
            cluster.shutdown()


def kill_a_worker():
    workers = [
        child for child in psutil.Process().children(recursive=True) if "ray::MapWorker" in " ".join(child.cmdline())
    ]
    os.kill(workers[0].pid, signal.SIGKILL)


def test_embedding_survives_a_killed_worker_and_resumes(address, model, people, tmp_path, monkeypatch):
    original, finished = jobs.run_on_ray, []

    def sabotaged(*arguments, **options):
        for result in original(*arguments, **options):
            finished.append(result[0])
            if len(finished) == 1:
                kill_a_worker()
            yield result

    monkeypatch.setattr(jobs, "SHARD_IMAGES", 6)
    monkeypatch.setattr(jobs, "run_on_ray", sabotaged)
    assert crossview.embed_on_ray(model, people, tmp_path, address) == 120
    monkeypatch.setattr(jobs, "run_on_ray", original)
    for shard in list(tmp_path.glob("*.parquet"))[:2]:
        shard.unlink()
    assert crossview.embed_on_ray(model, people, tmp_path, address) == 12
    table = pyarrow.parquet.read_table(tmp_path).sort_by("path").to_pydict()
    assert table["path"] == crossview.read_dataset(people).paths.tolist()
    np.testing.assert_allclose(table["embedding"], model.embed(table["path"]), atol=1e-3)


def test_a_gallery_gets_what_one_process_would_add(address, gallery, model, people, unseen, monkeypatch):
    monkeypatch.setattr(jobs, "SHARD_IMAGES", 32)
    done = crossview.add_on_ray(gallery, [people, unseen], address)
    assert (done.added, done.already_there, gallery.add(people).added) == (120, 60, 0)
    best = gallery.search(people / "person_0005/cam_3/0.png")[0].results[0]
    assert (best.identity, best.camera, best.distance < 1e-4, bool(gallery.thumbnail(best.id))) == (
        "person_0005",
        "cam_3",
        True,
        True,
    )
