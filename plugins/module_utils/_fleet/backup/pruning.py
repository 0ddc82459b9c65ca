"""Internal: delete the backups that newer ones have replaced, and nothing that is not provably ours."""

from __future__ import annotations

from ..._core.errors import Failure, counted
from ..._core.run import Run, Subject
from ..._core.stored import Damaged, Newer
from .archive import Archive, Misplaced, WrongPassphrase
from .layout import FILES, KEY, MANIFEST, Files, Place


def prune(archive: Archive, run: Run, earlier: dict[Place, Files], instance: str, keep: int) -> int:
    """Keep `keep` good backups, of which the one just made is the first. Return how many others were deleted.

    `earlier` has the other backups of the same host and tenant. Hold their lock, so that none is being written.
    """
    good, doubtful, deleted = 1, 0, 0
    for place, files in reversed(earlier.items()):
        try:
            if MANIFEST not in files:
                _remove_unfinished(archive, place, files, run)
                continue
            backup = archive.open(place)
        except (Damaged, Misplaced, Newer, WrongPassphrase):
            doubtful += 1
            continue
        # An offboarded tenant's backups stay, also once its name is used again.
        if backup.manifest["instance"] != instance:
            continue
        if good < keep:
            good += backup.is_whole(files)
            continue
        if run.change(Subject("backup", backup.url), {"url": backup.url}, None, destroys=True):
            _delete(archive, place, files)
        deleted += 1
    if doubtful:
        folder = archive.url(next(iter(earlier))).rpartition("/")[0]
        run.warn(
            f"{folder} has {counted(doubtful, 'backup')} that this passphrase and release cannot verify. Those are "
            "never pruned. If backup_passphrase was not meant to change, put it back."
        )
    return deleted


def discard(archive: Archive, place: Place) -> None:
    """Remove what a failed attempt has written. If the store refuses, the next backup's pruning does it."""
    try:
        _delete(archive, place, dict.fromkeys(FILES, 0))
    except Failure:
        return


def _remove_unfinished(archive: Archive, place: Place, files: Files, run: Run) -> None:
    """Remove what a killed run has left. Its key is written first and deleted last, and proves it to be ours."""
    if KEY in files and archive.key_of(place) and not run.check_mode:
        _delete(archive, place, files)


def _delete(archive: Archive, place: Place, files: Files) -> None:
    # The manifest first, so that a backup which is half deleted does not count.
    for name in (name for name in reversed(FILES) if name in files):
        archive.bucket.delete(place.file(name))
