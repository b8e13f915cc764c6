"""The container of every file that we write: an npz of arrays, with a versioned JSON header."""

import contextlib
import json
import zipfile
from collections.abc import Iterator, Mapping

import numpy as np

from rad_jax.io.codec import Stored
from rad_jax.io.locations import PathLike, locate, writing
from rad_jax.persistence import migrations

VERSIONS = {"model": 3, "checkpoint": 3, "sweep": 1, "chunk": 3}
"""Each kind of file, and the version of its format that this release writes."""

_SYMPTOMS = (
    *(AttributeError, EOFError, LookupError, MemoryError, RuntimeError, TypeError, ValueError),
    *(OSError, zipfile.BadZipFile),
)
"""What reading a damaged file can raise. A garbled shape asks for too much memory."""


class DamagedFileError(ValueError):
    """A file is cut short, altered, or not ours."""


def write(
    path: PathLike, kind: str, header: Mapping[str, object], arrays: Mapping[str, np.ndarray]
) -> None:
    """Write a file whole, or leave what was there."""
    text = json.dumps({"format": f"rad_jax {kind}", "version": VERSIONS[kind], **header})
    with writing(locate(path)) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in {"header": np.frombuffer(text.encode(), np.uint8), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


@contextlib.contextmanager
def read(path: PathLike, kind: str) -> Iterator[tuple[Stored, Mapping[str, np.ndarray]]]:
    """A file's header, as today's version has it, and its arrays, which load when asked for.

    If the block trips on what the file holds, that too is reported as damage.
    """
    with locate(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                if arrays.zip and any(member.compress_type for member in arrays.zip.infolist()):
                    raise ValueError("it is compressed")  # Its contents could be of any size.
                header = json.loads(arrays["header"].tobytes())
                if header["format"] != f"rad_jax {kind}":
                    raise ValueError(f"it is a {header['format']} file")
                if header["version"] <= VERSIONS[kind]:
                    yield migrations.upgrade(kind, header, arrays)
                    return
        except _SYMPTOMS as error:
            raise DamagedFileError(
                f"{path} isn't a whole rad_jax {kind} file ({error}). Copy or write it again."
            ) from error
    raise ValueError(
        f"{path} has version {header['version']} of the {kind} format, but this rad_jax reads up "
        f"to version {VERSIONS[kind]}. Upgrade rad_jax."
    )
