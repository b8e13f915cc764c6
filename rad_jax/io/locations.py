"""Where a file is: on a local disk, or at a URL such as gs://bucket/runs, through fsspec."""

import contextlib
import glob
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


@dataclass(frozen=True)
class RemotePath:
    """A place on one of fsspec's file systems, with the few methods of `Path` that we use."""

    system: "AbstractFileSystem"
    path: PurePosixPath

    def __truediv__(self, name: str) -> "RemotePath":
        return RemotePath(self.system, self.path / name)

    def __str__(self) -> str:
        return self.system.unstrip_protocol(str(self.path))

    @property
    def name(self) -> str:
        """The last part of the path."""
        return self.path.name

    @property
    def parent(self) -> "RemotePath":
        """The folder that holds this."""
        return RemotePath(self.system, self.path.parent)

    def exists(self) -> bool:
        """Whether there is a file or folder here now."""
        self.system.invalidate_cache()
        return self.system.exists(str(self.path))

    def mkdir(self, *, parents: bool, exist_ok: bool) -> None:
        """Make this folder and those above it, on a file system that has folders."""
        self.system.makedirs(str(self.path), exist_ok=exist_ok)

    def iterdir(self) -> list["RemotePath"]:
        """What this folder holds now."""
        self.system.invalidate_cache()
        listed = self.system.ls(str(self.path), detail=False)
        return [self / PurePosixPath(path).name for path in listed]

    def replace(self, target: "RemotePath") -> None:
        """Move this file onto `target`."""
        if glob.has_magic(str(self.path)):  # fsspec's `mv` would read it as a pattern.
            self.system.cp_file(str(self.path), str(target.path))
            self.system.rm_file(str(self.path))
        else:
            self.system.mv(str(self.path), str(target.path))

    def open(self, mode: str) -> IO[bytes]:
        """The file, in a binary mode."""
        return self.system.open(str(self.path), mode)


Location = Path | RemotePath
PathLike = str | os.PathLike[str] | RemotePath


def locate(path: PathLike) -> Location:
    """A user's path or URL. A URL is never taken for the name of a local folder."""
    if isinstance(path, RemotePath):
        return path
    text = str(path) if "://" in str(path) else os.fspath(path)
    if not re.match(r"([A-Za-z][\w+.-]+::)*[A-Za-z][\w+.-]+:/", text):  # One letter is a drive.
        return Path(text).expanduser().absolute()
    if "://" not in text:
        raise ValueError(
            f"{text} looks like a URL that lost a slash, as pathlib.Path makes it do. "
            f"Pass it as text: {text.replace(':/', '://', 1)!r}."
        )
    import fsspec
    from fsspec.implementations.local import LocalFileSystem

    try:
        system, inner = fsspec.core.url_to_fs(text)
    except (ImportError, ValueError) as error:
        raise ValueError(f"fsspec can't open {text}: {error}") from error
    return (
        Path(inner)
        if isinstance(system, LocalFileSystem)
        else RemotePath(system, PurePosixPath(inner))
    )


@contextlib.contextmanager
def writing(place: Location) -> Iterator[IO[bytes]]:
    """A file that replaces `place` if the block succeeds, and else is removed."""
    if isinstance(place, Path):
        with replacing(place) as temporary, temporary.open("wb") as file:
            yield file
        return
    unfinished = place.parent / _temporary_name()
    try:
        with unfinished.open("wb") as remote:
            yield remote
        unfinished.replace(place)
    except BaseException:
        with contextlib.suppress(OSError):
            place.system.rm_file(str(unfinished.path))
        raise


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary local path, which replaces `path` if the block succeeds and else is removed."""
    path = Path(path).expanduser().resolve()
    temporary = path.with_name(_temporary_name())
    try:
        temporary.touch()
        if path.is_file():
            shutil.copymode(path, temporary)
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        temporary.unlink(missing_ok=True)


def _temporary_name() -> str:
    return f".{uuid.uuid4().hex}.partial"
