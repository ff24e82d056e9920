import shutil

import pytest

import crossview


@pytest.fixture(scope="session")
def quick_models(people, unseen):
    """Two models that cost next to nothing to run, with vectors of one length."""
    return [crossview.train(data, crossview.XQDA(8), features="pixels") for data in (people, unseen)]


@pytest.fixture(scope="session")
def catalogue_folder(quick_models, unseen, tmp_path_factory):
    gallery = crossview.Gallery(tmp_path_factory.mktemp("catalogue"), quick_models[0])
    gallery.add(sorted(unseen.iterdir())[:4])
    return gallery.folder


@pytest.fixture
def catalogue(catalogue_folder, tmp_path):
    """Images 1 to 3 are person_0100, 4 to 6 person_0101, and so on up to 12."""
    return crossview.Gallery(shutil.copytree(catalogue_folder, tmp_path / "catalogue"))
