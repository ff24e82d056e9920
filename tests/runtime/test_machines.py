"""Containers, batch jobs, users without a home, and what Windows does differently."""

import importlib.util
import math
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from crossview import Dataset, InputError, read_dataset
from crossview.data.writing import write_manifest
from crossview.runtime import caches, cgroups, compiled, files, outputs, resources


def write_all(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_worker_threads_get_one_blas_thread_each_and_the_limit_is_restored(monkeypatch):
    def blas_threads(*_):
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    monkeypatch.setattr(resources, "job_count", lambda: 2)
    with threadpool_limits(2, "blas"):
        nested = resources.thread_map(lambda _: resources.thread_map(blas_threads, range(2)), range(2))
        assert (nested, blas_threads()) == ([[{1}, {1}]] * 2, {2})


def test_another_thread_can_limit_blas_after_configure_and_for_longer_than_the_first():
    program = """
import concurrent.futures, numpy, threadpoolctl, time
from crossview.runtime import resources

def blas_threads(_=None):
    return threadpoolctl.ThreadpoolController().select(user_api="blas").info()[0]["num_threads"]

def outlasting():
    with resources.single_threaded_blas(wait=True):
        time.sleep(0.2)
        return blas_threads()

resources.configure(jobs=2)
pool = concurrent.futures.ThreadPoolExecutor()
print(pool.submit(resources.thread_map, blas_threads, range(2)).result())
with resources.single_threaded_blas():
    second = pool.submit(outlasting)
    time.sleep(0.1)
print(second.result(), blas_threads())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).splitlines() == ["[1, 1]", "1 2"]


SLURM = {
    "job/memory.max": "3000\n",
    "job/step/memory.max": "max\n",
    "job/cpu.max": "150000 100000\n",
    "other/memory.max": "1",
}
VERSION_1 = {
    "memory/memory.limit_in_bytes": "9223372036854771712\n",
    "memory/a:b/memory.limit_in_bytes": "2000\n",
    "cpu/cpu.cfs_quota_us": "-1\n",
    "cpu/cpu.cfs_period_us": "100000\n",
    "cpu/c/cpu.cfs_quota_us": "50000\n",
    "cpu/c/cpu.cfs_period_us": "100000\n",
}


@pytest.mark.parametrize(
    ("membership", "limits", "memory", "cores"),
    [
        ("0::/job/step\n", SLURM, 3000, 2),
        ("4:memory:/a:b\n2:cpu,cpuacct:/c\n1:name=systemd:/\n0::/\n", VERSION_1, 2000, 1),
        ("4:memory:/docker/not-mounted-here\n", {"memory/memory.limit_in_bytes": "500\n"}, 500, math.inf),
        ("0::/\n", {"memory.max": "max\n", "cpu.max": "max 100000\n"}, math.inf, math.inf),
        (None, {}, math.inf, math.inf),
    ],
)
def test_the_tightest_limit_of_the_own_group_and_those_above(membership, limits, memory, cores, tmp_path, monkeypatch):
    write_all(tmp_path, limits | ({"membership": membership} if membership else {}))
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    assert (cgroups.memory_quota(), cgroups.core_quota()) == (memory, cores)
    assert resources.memory_limit() == memory or memory == math.inf


@pytest.fixture
def homeless(tmp_path, monkeypatch):
    """Returns the temporary folder."""
    monkeypatch.delenv("CROSSVIEW_CACHE")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(caches, "user_cache_path", lambda name: Path("~/.cache", name))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    (tmp_path / "temporary").mkdir()
    return tmp_path / "temporary"


@pytest.mark.skipif(sys.platform == "win32", reason="each user has their own temporary folder")
def test_without_a_home_the_cache_is_private_or_there_is_none(homeless):
    root = caches.cache_root()
    assert (root.parent, root.stat().st_mode & 0o777, Path("~").exists()) == (homeless, 0o700, False)
    root.chmod(0o777)
    assert list(caches.cache_roots()) == []
    root.chmod(0o700)
    root.symlink_to(root.rename(homeless / "elsewhere"))
    assert list(caches.cache_roots()) == []


@pytest.fixture
def import_kernel(tmp_path, monkeypatch):
    """Imports a kernel afresh, as a new process would. It returns a constant from two imports away."""
    package = tmp_path / "package"
    source = (
        "from crossview.runtime.compiled import kernel\n"
        "from crossview.first import VALUE\n"
        "@kernel\n"
        "def constant():\n"
        "    return VALUE\n"
    )
    write_all(package, {"own.py": source, "first.py": "from crossview.deep import (\n    second,\n)\n"})
    monkeypatch.setattr(compiled, "_PACKAGE", package)
    monkeypatch.setattr(compiled.config, "CACHE_DIR", "")

    def load(value):
        write_all(package, {"deep/second.py": f"VALUE = {value}\n"})
        monkeypatch.setitem(sys.modules, "crossview.first", SimpleNamespace(VALUE=value))
        compiled._sources_hash.cache_clear()
        compiled._cache_folder.cache_clear()
        spec = importlib.util.spec_from_file_location("own", package / "own.py")
        monkeypatch.setitem(sys.modules, "own", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module.constant(), bool(module.constant.stats.cache_hits)

    return load


def test_a_kernel_is_compiled_again_when_what_it_imports_changes(import_kernel):
    assert [import_kernel(value) for value in (1, 1, 2)] == [(1, False), (1, True), (2, False)]


def test_kernels_of_a_read_only_install_are_kept_elsewhere_or_not_at_all(import_kernel, homeless, tmp_path):
    (tmp_path / "package/__pycache__").write_text("in the way, even for the superuser")
    assert [import_kernel(1), import_kernel(1)] == [(1, False), (1, True)]
    assert list(homeless.rglob("*.nbc")) and compiled.config.CACHE_DIR == ""
    homeless.rename(tmp_path / "gone")
    homeless.write_text("in the way")
    assert import_kernel(1) == (1, False)


def test_a_file_that_is_briefly_in_use_is_replaced(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(), PermissionError()], Path.replace

    def in_use(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(files, "_PAUSES", (0, 0))
    monkeypatch.setattr(Path, "replace", in_use)
    with files.atomic_path(tmp_path / "out") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "out").read_text() == "new"


def test_files_without_numbers_are_told_apart_by_name(tmp_path, monkeypatch):
    write_all(tmp_path, {"in": "", "out": ""})
    unnumbered = SimpleNamespace(stat=lambda _: SimpleNamespace(st_dev=1, st_ino=0), path=os.path)
    monkeypatch.setattr(outputs, "os", unnumbered)
    outputs.check_not_inputs([tmp_path / "out"], [tmp_path / "in"])
    with pytest.raises(InputError, match="also an input"):
        outputs.check_not_inputs([tmp_path / "in"], [tmp_path / "x/../in"])


def test_a_manifest_on_another_drive_has_absolute_paths(unseen, tmp_path, monkeypatch):
    def other_drive(*_):
        raise ValueError("path is on mount 'C:', start on mount 'D:'")

    paths = read_dataset(unseen).paths[:2]
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", other_drive)
        write_manifest(Dataset.from_columns(paths, ["a", "b"]), tmp_path / "m.csv", outputs.sealed_kind("manifest"))
    assert read_dataset(tmp_path / "m.csv").paths.tolist() == paths.tolist()
