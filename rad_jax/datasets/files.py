"""Where data files are looked for."""

import os
import zipfile
import zlib
from pathlib import Path

import numpy as np


def local(relative: str) -> Path | None:
    """The file at this path under `RAD_JAX_DATA`, if there is one."""
    folder = os.environ.get("RAD_JAX_DATA")
    if not folder:
        return None
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise NotADirectoryError(
            f"RAD_JAX_DATA is {folder!r}, which isn't a folder. Fix or unset it."
        )
    return root / relative if (root / relative).is_file() else None


def cache() -> Path:
    """The per-user folder for downloads."""
    from platformdirs import user_cache_path

    return user_cache_path("rad_jax")


def download(url: str, relative: str) -> Path:
    """The cached copy of a file, which is fetched if need be. A broken transfer leaves nothing."""
    import pooch

    target = cache() / relative
    try:
        return Path(pooch.retrieve(url, None, fname=target.name, path=target.parent))
    except OSError as error:
        raise unreachable(url, relative, error) from error


def unreachable(source: str, relative: str, error: Exception) -> OSError:
    """The error for a failed download."""
    return OSError(
        f"Couldn't download {source} ({type(error).__name__}). To work offline, set RAD_JAX_DATA "
        f"to a folder that holds {relative}."
    )


def read_arrays(path: Path, *names: str) -> list[np.ndarray]:
    """These arrays of an npz file."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return [arrays[name] for name in names]
    except (EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{path} isn't a whole npz file with the arrays {', '.join(names)}. "
            "Delete or replace it."
        ) from error
