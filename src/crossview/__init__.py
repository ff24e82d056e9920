"""Re-identification from a few hundred labelled identities, without a GPU.

Names are imported on first use, so `import crossview` costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crossview.data.dataset import Dataset as Dataset
    from crossview.data.inspection import inspect as inspect
    from crossview.data.reading import collect_images as collect_images
    from crossview.data.reading import read_dataset as read_dataset
    from crossview.distributed.jobs import add_on_ray as add_on_ray
    from crossview.distributed.jobs import embed_on_ray as embed_on_ray
    from crossview.evaluation.distances import squared_distances as squared_distances
    from crossview.evaluation.rerank import Reranker as Reranker
    from crossview.evaluation.scores import Scores as Scores
    from crossview.evaluation.scores import evaluate as evaluate
    from crossview.features.cache import FeatureCache as FeatureCache
    from crossview.features.estimators import GOG as GOG
    from crossview.features.estimators import LOMO as LOMO
    from crossview.features.estimators import Backbone as Backbone
    from crossview.gallery.clustering import cluster as cluster
    from crossview.gallery.gallery import Gallery as Gallery
    from crossview.hybrid.loss import LDALoss as LDALoss
    from crossview.hybrid.settings import HybridSettings as HybridSettings
    from crossview.metric.base import BlockNormalizer as BlockNormalizer
    from crossview.metric.base import Euclidean as Euclidean
    from crossview.metric.discriminant import KLFDA as KLFDA
    from crossview.metric.discriminant import LDA as LDA
    from crossview.metric.discriminant import NFST as NFST
    from crossview.metric.mlapg import MLAPG as MLAPG
    from crossview.metric.quadratic import KISSME as KISSME
    from crossview.metric.quadratic import XQDA as XQDA
    from crossview.model.embedding_file import embed_files as embed_files
    from crossview.model.model import Model as Model
    from crossview.model.model import load as load
    from crossview.model.training import train as train
    from crossview.protocols.demo import demo as demo
    from crossview.protocols.report import write_report as write_report
    from crossview.protocols.results import Result as Result
    from crossview.protocols.running import benchmark as benchmark
    from crossview.protocols.running import evaluate_model as evaluate_model
    from crossview.runtime.errors import InputError as InputError
    from crossview.runtime.progress import show_progress as show_progress
    from crossview.runtime.resources import configure as configure
    from crossview.video.crops import crops as crops
    from crossview.web.server import serve as serve

_MODULES = {
    "Dataset": "data.dataset",
    "read_dataset": "data.reading",
    "collect_images": "data.reading",
    "inspect": "data.inspection",
    "add_on_ray": "distributed.jobs",
    "embed_on_ray": "distributed.jobs",
    "squared_distances": "evaluation.distances",
    "Reranker": "evaluation.rerank",
    "evaluate": "evaluation.scores",
    "Scores": "evaluation.scores",
    "FeatureCache": "features.cache",
    "LOMO": "features.estimators",
    "GOG": "features.estimators",
    "Backbone": "features.estimators",
    "cluster": "gallery.clustering",
    "Gallery": "gallery.gallery",
    "LDALoss": "hybrid.loss",
    "HybridSettings": "hybrid.settings",
    "Euclidean": "metric.base",
    "BlockNormalizer": "metric.base",
    "KLFDA": "metric.discriminant",
    "NFST": "metric.discriminant",
    "LDA": "metric.discriminant",
    "MLAPG": "metric.mlapg",
    "XQDA": "metric.quadratic",
    "KISSME": "metric.quadratic",
    "embed_files": "model.embedding_file",
    "Model": "model.model",
    "load": "model.model",
    "train": "model.training",
    "demo": "protocols.demo",
    "write_report": "protocols.report",
    "Result": "protocols.results",
    "benchmark": "protocols.running",
    "evaluate_model": "protocols.running",
    "InputError": "runtime.errors",
    "show_progress": "runtime.progress",
    "configure": "runtime.resources",
    "crops": "video.crops",
    "serve": "web.server",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'crossview' has no attribute {name!r}")
    return getattr(importlib.import_module(f"crossview.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
