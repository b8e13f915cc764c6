"""JAX's persistent compilation cache, kept where only its user can write."""

import os
import stat
from pathlib import Path

import jax


def enable_compilation_cache() -> Path:
    """Keep compiled programs on disk, so that later processes skip compiling.

    Call it before any fit. Whoever can write to such a cache can run code as you, so the folder is
    your own cache folder (set `XDG_CACHE_HOME` on Linux to move it), with mode 0700.

    Raises:
        PermissionError: If someone else could have written to the folder, or could replace it.

    Returns:
        The folder.

    >>> enable_compilation_cache().name
    'compiled'
    """
    from platformdirs import user_cache_path

    folder = (user_cache_path("rad_jax") / "compiled").resolve()
    for level in (*reversed(folder.parents), folder):
        if not level.exists():
            level.mkdir(0o700, exist_ok=True)
        if hasattr(os, "geteuid") and not _is_safe(level.stat(), is_cache=level == folder):
            raise PermissionError(
                f"Other users can write to {level}, so a compilation cache in {folder} could run "
                "their code. Set XDG_CACHE_HOME to a folder that only you can write to."
            )
    folder.chmod(0o700)
    jax.config.update("jax_compilation_cache_dir", str(folder))
    # By default JAX keeps only programs that took a second to compile, and ours are many and small.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    return folder


def _is_safe(found: os.stat_result, is_cache: bool) -> bool:
    import grp
    import pwd

    user = os.geteuid()
    if is_cache:
        return found.st_uid == user and not found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    open_to = stat.S_IWOTH | stat.S_IWGRP
    try:  # Many systems give each user a group of their own, and make folders writable to it.
        if grp.getgrgid(found.st_gid).gr_name == pwd.getpwuid(user).pw_name:
            open_to = stat.S_IWOTH
    except KeyError:
        pass
    # In a sticky folder, such as /tmp, only an entry's owner can replace it.
    guarded = found.st_mode & stat.S_ISVTX or not found.st_mode & open_to
    return found.st_uid in (0, user) and bool(guarded)
