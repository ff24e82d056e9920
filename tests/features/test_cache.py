import os

import numpy as np
from helpers import noise

from crossview import FeatureCache
from crossview.features.extraction import extract
from crossview.features.gog import GogExtractor

GOG = GogExtractor((32, 24))


def test_a_second_run_reads_no_image_and_other_settings_do_not_share(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSVIEW_CACHE", str(tmp_path))
    first = extract([GOG], [noise(0), noise(1)], ["a", "b"])[GOG]
    np.testing.assert_array_equal(
        extract([GOG], ["missing.png", noise(2), "missing.png"], ["b", "c", "a"])[GOG][::2], first[::-1]
    )
    assert FeatureCache().get(GogExtractor((40, 24)), "a") is None


def test_it_is_bounded_forgets_clears_and_ignores_torn_files(tmp_path):
    vector = np.ones(GOG.length, np.float32)
    cache = FeatureCache(tmp_path / "cache", limit=3.5 * vector.nbytes)
    for age, name in enumerate("abcde"):
        cache.put(GOG, name, vector)
        os.utime(next(cache.folder.glob(f"{name}.*")), (age, age))
    cache.get(GOG, "a")
    cache.trim()
    assert sorted(file.stem for file in cache.folder.iterdir()) == ["a", "d", "e"]
    cache.forget(["d"])
    next(cache.folder.glob("e.*")).write_bytes(b"torn")
    assert [cache.get(GOG, name) is not None for name in "ade"] == [True, False, False]
    cache.clear()
    assert cache.size() == 0
