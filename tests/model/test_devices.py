import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import QUICK_HYBRID, QUICK_PAPER
from simulated_cuda import SimulatedCuda

import crossview
from crossview.evaluation import distances
from crossview.features import backbone


@pytest.fixture(autouse=True)
def default_settings():
    yield
    crossview.configure()


@pytest.mark.parametrize("method", ["lomo+mlapg", "dinov2+xqda", QUICK_HYBRID], ids=["mlapg", "backbone", "hybrid"])
class TestEachMethod:
    def test_cpu_never_asks_for_cuda(self, method, people, unseen, backbones, monkeypatch):
        monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: pytest.fail("CUDA was started"))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        crossview.configure(device="cpu")
        assert (
            crossview.evaluate_model(crossview.train(people, method, backbone=backbones / "dinov2"), unseen).rank1 > 0.1
        )

    @pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    @pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu")])
    def test_a_model_moves_between_devices(self, method, devices, people, unseen, backbones, tmp_path):
        crossview.configure(device=devices[0])
        crossview.train(people, method, backbone=backbones / "dinov2").save(tmp_path / "m")
        matrices = []
        for device in devices:
            crossview.configure(device=device)
            vectors = crossview.load(tmp_path / "m").embed(crossview.read_dataset(unseen).paths)
            matrices.append(crossview.squared_distances(vectors, vectors))
        np.testing.assert_allclose(*matrices, rtol=0.02, atol=1e-4)

    @pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    def test_cuda_training_repeats_under_a_seed(self, method, people, backbones):
        crossview.configure(device="cuda")
        first, second = (crossview.train(people, method, backbone=backbones / "dinov2") for _ in range(2))
        assert first.fingerprint == second.fingerprint


@pytest.fixture
def simulated_cuda(monkeypatch):
    monkeypatch.setenv("CROSSVIEW_CACHE_GB", "0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    yield SimulatedCuda()
    backbone._network.cache_clear()


def test_the_simulation_catches_a_tensor_on_the_wrong_device(simulated_cuda):
    with simulated_cuda:
        layer = torch.nn.Linear(2, 2).to("cuda").requires_grad_(False)
        with pytest.raises(RuntimeError, match="two devices"):
            layer(torch.ones(2))
        with pytest.raises(RuntimeError, match="NumPy"):
            layer(torch.ones(2, device="cuda")).numpy()


@pytest.mark.parametrize(
    "method",
    ["lomo+mlapg", "dinov2+xqda", "resnet+xqda", QUICK_HYBRID, QUICK_PAPER],
    ids=["mlapg", "dinov2", "resnet", "hybrid", "paper"],
)
def test_tensors_stay_together_on_a_simulated_gpu(method, simulated_cuda, unseen, backbones, tmp_path):
    paths, folder = crossview.read_dataset(unseen).paths[:12], "resnet" if method == "resnet+xqda" else "dinov2"

    def distances_under_the_saved_model():
        vectors = crossview.load(tmp_path / "m").embed(paths)
        return crossview.squared_distances(vectors, vectors)

    with simulated_cuda:
        crossview.train(unseen, method, backbone=backbones / folder).save(tmp_path / "m")
        assert simulated_cuda.operations > 100
        on_gpu = distances_under_the_saved_model()
    crossview.configure(device="cpu")
    np.testing.assert_allclose(on_gpu, distances_under_the_saved_model(), rtol=0.02, atol=1e-4)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_asking_for_a_missing_gpu_is_an_error():
    with pytest.raises(crossview.InputError, match="--device cpu"):
        crossview.configure(device="cuda")


def test_distances_stay_on_the_device_that_holds_their_gallery(monkeypatch):
    crossview.configure(device="cpu")
    to_gallery = distances.DistancesTo([[0.0, 0.0], [3.0, 4.0]])
    monkeypatch.setattr(distances, "cuda_in_use", lambda: True)
    assert to_gallery([[3.0, 0.0]]).tolist() == [[9, 16]]


def test_jobs_reaches_libraries_loaded_before_and_after(faiss):
    program = (
        "import numpy, crossview; crossview.configure(jobs=1); import torch, faiss, scipy.linalg, threadpoolctl;"
        "pools = [pool['num_threads'] for pool in threadpoolctl.threadpool_info()];"
        "print({torch.get_num_threads(), faiss.omp_get_max_threads(), *pools})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "{1}"
