"""Rank-1 as published, in percent. None of these was measured by this project."""

from crossview.data.dataset import Dataset

_MLAPG = "Liao and Li, 2015"
_XQDA = "Liao, Hu, Zhu and Li, 2015"
_HYBRID = "Wu, Shen and van den Hengel, 2017"
_GOG = "Matsukawa, Okabe, Suzuki and Sato, 2016"
_NFST = "Zhang, Xiang and Gong, 2016"

_RANK1 = {
    "lomo+mlapg": (
        _MLAPG,
        {"viper": 40.73, "cuhk01-486": 64.24, "grid": 16.64, "cuhk03-labelled": 57.96, "cuhk03-detected": 51.15},
    ),
    "lomo+xqda": (
        _XQDA,
        {"viper": 40.00, "cuhk01-486": 63.21, "grid": 16.56, "cuhk03-labelled": 52.20, "cuhk03-detected": 46.25},
    ),
    "hybrid": (_HYBRID, {"viper": 44.11, "cuhk01-100": 67.12, "cuhk03-labelled": 63.23, "market1501": 48.15}),
    "gog+xqda": (_GOG, {"viper": 49.7, "cuhk01-486": 67.3}),
    "lomo+kissme": (_NFST, {"viper": 34.8}),
    "lomo+klfda": (_NFST, {"viper": 38.6}),
    "lomo+lmnn": (_MLAPG, {"viper": 28.42, "grid": 10.80}),
    "lomo+ladf": (_MLAPG, {"viper": 27.63, "grid": 6.00}),
    "lomo+itml": (_MLAPG, {"viper": 19.02, "grid": 9.44}),
    "lomo+ldml": (_MLAPG, {"viper": 13.99, "grid": 8.16}),
    "lomo+prdc": (_MLAPG, {"viper": 12.15, "grid": 7.52}),
    "metric-ensembles": (_HYBRID, {"viper": 35.80}),
    "lomo+nfst": (_NFST, {"viper": 42.3}),
}
_IDENTITIES = {"viper": 632, "cuhk01": 971, "grid": 250, "cuhk03": 1360, "market1501": 1501}


def is_whole(dataset: Dataset) -> bool:
    """Whether a benchmark has all of its identities. Scores on a part of it do not compare with published ones."""
    return len(dataset.identity_names) >= _IDENTITIES[dataset.benchmark or ""]


def published_rank1(dataset: Dataset, protocol: str, method: str) -> tuple[float, str] | None:
    """The published rank-1, as a fraction, and its source. None for a subset of a benchmark: it is not comparable."""
    source, figures = _RANK1.get(method.removesuffix("-paper"), ("", {}))
    if protocol not in figures or not is_whole(dataset):
        return None
    return round(figures[protocol] / 100, 4), source
