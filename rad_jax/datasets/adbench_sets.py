"""ADBench's sets (Han, Hu, Huang, Jiang and Zhao, NeurIPS 2022)."""

import difflib

import numpy as np

from rad_jax.datasets import files

URL = (
    "https://raw.githubusercontent.com/Minqi824/ADBench/"
    "3dac8221081e190f157d78e93bfa8867f90d0965/adbench/datasets/"
)

# In the order of the numbers that start their file names.
_CLASSICAL = """
    ALOI annthyroid backdoor breastw campaign cardio Cardiotocography celeba census cover donors
    fault fraud glass Hepatitis http InternetAds Ionosphere landsat letter Lymphography
    magic.gamma mammography mnist musk optdigits PageBlocks pendigits Pima satellite satimage-2
    shuttle skin smtp SpamBase speech Stamps thyroid vertebral vowels Waveform WBC WDBC Wilt wine
    WPBC yeast
"""
_CORRUPTIONS = """
    brightness canny_edges dotted_line fog glass_blur identity impulse_noise motion_blur rotate
    scale shear shot_noise spatter stripe translate zigzag
"""
_OBJECTS = """
    bottle cable capsule carpet grid hazelnut leather metal_nut pill screw tile toothbrush
    transistor wood zipper
"""
_IMAGES = [
    *(f"{name}_{i}" for name in ("CIFAR10", "FashionMNIST", "SVHN") for i in range(10)),
    *(f"MNIST-C_{name}" for name in _CORRUPTIONS.split()),
    *(f"MVTec-AD_{name}" for name in _OBJECTS.split()),
]
_TEXTS = [
    *(f"20news_{i}" for i in range(6)),
    *(f"agnews_{i}" for i in range(4)),
    *("amazon", "imdb", "yelp"),
]
ADBENCH_FILES = {
    **{name: f"Classical/{i}_{name}" for i, name in enumerate(_CLASSICAL.split(), 1)},
    **{name: f"CV_by_ResNet18/{name}" for name in _IMAGES},
    **{name: f"NLP_by_BERT/{name}" for name in _TEXTS},
    **{f"CV_by_ViT/{name}": f"CV_by_ViT/{name}" for name in _IMAGES},
    **{f"NLP_by_RoBERTa/{name}": f"NLP_by_RoBERTa/{name}" for name in _TEXTS},
}
"""Each set's name, and its file in ADBench without the suffix."""


def adbench(name: str) -> tuple[np.ndarray, np.ndarray]:
    """The features of an ADBench set, and whether each row is an anomaly.

    Args:
        name: Such as "thyroid", in any letter case, or ADBench's own "38_thyroid". "CIFAR10_0"
            and "imdb" are ResNet-18 and BERT embeddings; the others need their folder, as in
            "CV_by_ViT/CIFAR10_0".

    Returns:
        The features, of shape (rows, columns), and the booleans, for `rad.protocols.tabular`.

    >>> x, is_anomaly = adbench("thyroid")
    >>> x.shape[1], is_anomaly.dtype.name
    (6, 'bool')
    """
    aliases = {
        alias.lower(): stem
        for known, stem in reversed(ADBENCH_FILES.items())
        for alias in (known, stem, stem.split("/")[1])
    }
    stem = aliases.get(str(name).strip().lower().removesuffix(".npz"))
    if stem is None:
        close = difflib.get_close_matches(str(name), ADBENCH_FILES, cutoff=0.3)
        raise ValueError(
            f"Unknown ADBench set {name!r}. The closest are {close}, "
            "and rad.datasets.ADBENCH_FILES lists them all."
        )
    relative = f"adbench/{stem}.npz"
    path = files.local(relative) or files.download(f"{URL}{stem}.npz", relative)
    x, y = files.read_arrays(path, "X", "y")
    return x, y == 1
