"""Opening the database, which is only ever a copy of what the files say.

DuckDB lets in one writer or many readers. A reader that finds the files ahead becomes the writer for a
moment. Where it cannot, because a notebook holds the file, the folder is read-only or the disk is full, it
reads a private copy.
"""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import duckdb

from ..errors import DamagedFile, Immovable, ReplayError, WarehouseLocked
from ..interrupts import interruptible
from ..storage import changes
from ..storage.changes import Change
from ..storage.files import sync, write_durably
from ..storage.layout import (
    DATABASE,
    FORMAT,
    FORMAT_FILE,
    REPLACED,
    Location,
    files_are_whole,
    journal_stamps,
    locate,
    stated_format,
    task_folder,
)
from ..wording import some
from . import connections, loading, migration, repository, schema
from .connections import connect, is_damage, lack_of_room
from .saving import Saving

log = logging.getLogger(__name__)

READER_PATIENCE_SECONDS = 1.0
WRITER_PATIENCE_SECONDS = 10.0
_SHARED_MEMORY = "/dev/shm"

Connection = duckdb.DuckDBPyConnection


@contextmanager
def reading(warehouse: Location = None, *, migrate: bool = True) -> Iterator[Connection]:
    """A read-only connection that sees every epoch finished so far.

    Without `migrate`, a warehouse of an older format is read through a copy, and keeps its format.
    """
    root = require(warehouse)
    with interruptible(), explaining(root), ExitStack() as stack:
        yield _open_current(root, stack, migrate)


@contextmanager
def inspecting(root: Path, *, as_draft: bool = False) -> Iterator[Connection]:
    """As `reading`, but nothing in the warehouse is made, locked or updated, and it need not exist.

    `as_draft` gives a private copy that may be written to, and is then thrown away.
    """
    if changes.is_unfinished(root):
        raise ReplayError(f"A change to {root} is not finished. Run `replay status -w {root}`, and repeat.")
    with interruptible(), ExitStack() as stack:
        try:
            if not as_draft and stated_format(root) == FORMAT and (db := _if_current(root, by_content=True)):
                yield stack.enter_context(db)
            else:
                yield _private_copy(root, stack, read_only=not as_draft)
        except (duckdb.Error, connections.Unreadable) as error:
            if not is_damage(error):
                raise
            raise DamagedFile(f"{root / DATABASE} is damaged. Run `replay check -w {root}`.") from None


@contextmanager
def changing(warehouse: Location = None) -> Iterator[tuple[Connection, Change]]:
    """Tables to write and files to stage, all stored if the block succeeds. Creates the warehouse."""
    root = locate(warehouse)
    files_are_whole(root)  # Refuses a newer format before any lock is made.
    stamps = journal_stamps(root)
    with (
        interruptible(),
        explaining(root),
        _write_lock(root),
        changes.scratch(root) as scratch,
        closing(_updated(root, scratch, WRITER_PATIENCE_SECONDS)) as db,
    ):
        db.begin()
        change = Change(root, scratch)
        saving = Saving(db, change, loading.left_out(db, root, stamps))
        yield db, change
        saving.stage()
        change.commit()
        try:
            # The block may have set a limit that suits the commit, but is too low to read journals.
            [(limit,)] = db.execute("SELECT current_setting('memory_limit')").fetchall()
            db.execute("RESET memory_limit")
            _catch_up(db, root, scratch)
            db.execute("SET memory_limit = ?", [limit])
            db.commit()
        except (duckdb.Error, OSError) as error:
            if not lack_of_room(error):
                raise
            log.warning("The change is stored, but the disk is too full to bring %s up to date.", DATABASE)


@contextmanager
def writing(warehouse: Location = None) -> Iterator[Connection]:
    with changing(warehouse) as (db, _):
        yield db


@contextmanager
def dropping(root: Path, task: str) -> Iterator[None]:
    """The block discards the task's folder. The database follows afterwards, when that has made room."""
    if not files_are_whole(root) and (root / DATABASE).exists():
        with changing(root):
            pass  # The task must not live on in a database that has yet to be migrated.
    with explaining(root), _write_lock(root):
        yield
        changes.tidy(root)
        # Whatever keeps us from it now, the next reader sees that the folder is gone.
        with suppress(WarehouseLocked, connections.Unreadable, duckdb.Error):
            if (root / DATABASE).exists():
                with closing(
                    connect(root / DATABASE, read_only=False, patience=READER_PATIENCE_SECONDS)
                ) as db:
                    db.begin()
                    loading.forget(db, task_folder(Path(), task).as_posix())
                    db.commit()


def exists(root: Path) -> bool:
    # In the midst of a migration, the database has left and the format's file has yet to come.
    signs = (DATABASE, changes.COMMITTED, FORMAT_FILE)
    return any((root / name).exists() for name in signs) or bool(journal_stamps(root))


def require(warehouse: Location) -> Path:
    root = locate(warehouse)
    if not exists(root):
        raise ReplayError(
            f"There is no warehouse at {root}. Name its folder with -w, or make one with `replay import`, "
            "`replay sweep` or `replay demo`."
        )
    return root


def discard(root: Path) -> str:
    """Delete a damaged database, if the files hold all that it did. Returns what the user is to do."""
    if not files_are_whole(root):
        return (
            "It is of format 1, and alone holds any imports, rules and directions. Restore it from a copy, "
            "or move it away and repeat those."
        )
    if not _is_writable(root):
        return "Delete it, and the next command rebuilds it."
    with _write_lock(root):
        _delete(root / DATABASE)
    return "Nothing is lost: the next command rebuilds it."


@contextmanager
def explaining(root: Path) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError, connections.Unreadable) as error:
        if is_damage(error):
            fault = str(error).splitlines()[0]
            raise DamagedFile(f"{root / DATABASE} is damaged ({fault}). {discard(root)}") from None
        if reason := lack_of_room(error):
            raise ReplayError(
                f"The disk is full ({reason}). Nothing is lost. Free some space, and repeat."
            ) from None
        raise


def _is_writable(root: Path) -> bool:
    return all(os.access(path, os.W_OK) for path in (root, root / DATABASE) if path.exists())


def _open_current(root: Path, stack: ExitStack, migrate: bool) -> Connection:
    is_migrated, is_writable = stated_format(root) == FORMAT, _is_writable(root)
    if is_writable:
        changes.tidy(root)
    elif changes.is_unfinished(root):
        raise ReplayError(f"A change to {root} was cut short. Open it once with leave to write, or copy it.")
    if is_migrated and (db := _if_current(root, by_content=not is_writable)):
        return stack.enter_context(db)
    if not is_writable or not (migrate or is_migrated):
        return _private_copy(root, stack)
    # Holding the lock keeps our own writers out, so whoever holds the file now is someone else.
    with _write_lock(root):
        try:
            with changes.scratch(root) as scratch:
                _updated(root, scratch, READER_PATIENCE_SECONDS).close()
            return stack.enter_context(
                connect(root / DATABASE, read_only=True, patience=READER_PATIENCE_SECONDS)
            )
        except (WarehouseLocked, Immovable, duckdb.Error, OSError) as error:
            is_full = lack_of_room(error)
            if not isinstance(error, ReplayError) and not is_full:
                raise
            log.info("Reading a copy of the database. %s", is_full or error)
            changes.tidy(root)
            return _private_copy(root, stack, _elsewhere(root) if is_full else None)


def _elsewhere(root: Path) -> str | None:
    """Shared memory, if the folder for temporary files is on the warehouse's disk. None for that folder."""
    with suppress(FileNotFoundError):  # Python finds no such folder where it can write to none.
        if Path(tempfile.gettempdir()).stat().st_dev != root.stat().st_dev:
            return None
    return _SHARED_MEMORY if os.access(_SHARED_MEMORY, os.W_OK) else None


def _if_current(root: Path, by_content: bool) -> Connection | None:
    if not (root / DATABASE).exists():
        return None
    with suppress(WarehouseLocked, connections.Unreadable), ExitStack() as stack:
        db = stack.enter_context(connect(root / DATABASE, read_only=True))
        if schema.stored_version(db) == FORMAT and not loading.is_behind(db, root, by_content=by_content):
            stack.pop_all()
            return db
    return None


def _private_copy(
    root: Path, stack: ExitStack, parent: str | None = None, *, read_only: bool = True
) -> Connection:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="replay-copy-", dir=parent)))
    path = folder / DATABASE
    connections.copy(root / DATABASE, path)
    db, is_old = _found(root, path, patience=0)
    if is_old:
        old, path = path, folder / "new.duckdb"
    with closing(_caught_up(db or _created(path), root, folder)) as db:
        if is_old:
            _attach_old(db, old)
            if migration.holds_more(db, root):
                migration.carry_over(db, root)
    return stack.enter_context(connect(path, read_only=read_only))


def _updated(root: Path, scratch: Path, patience: float) -> Connection:
    """The caller holds the write lock."""
    path = root / DATABASE
    changes.tidy(root)
    db, is_old = _found(root, path, patience)
    if is_old or 0 < stated_format(root) < FORMAT:
        _migrate(root, scratch)
    elif db is None:
        (root / FORMAT_FILE).parent.mkdir(exist_ok=True)
        write_durably(root / FORMAT_FILE, b"%d\n" % FORMAT)
        # Built aside, so that a crash never leaves half of it.
        _created(scratch / DATABASE).close()
        sync(scratch / DATABASE)
        (scratch / DATABASE).replace(path)
    return _caught_up(db or connect(path, read_only=False, patience=patience), root, scratch)


def _found(root: Path, path: Path, patience: float) -> tuple[Connection | None, bool]:
    """A connection, if the database can be kept, and whether it is one to migrate.

    One that is neither is deleted.
    """
    try:
        with ExitStack() as stack:
            if path.exists():
                db = stack.enter_context(connect(path, read_only=False, patience=patience))
                if (version := schema.stored_version(db)) == FORMAT == stated_format(root):
                    stack.pop_all()
                    return db, False
                if version:
                    return None, True
    except connections.Unreadable:
        if not files_are_whole(root):
            raise
        log.warning("%s is damaged, and is rebuilt from the other files.", root / DATABASE)
    _delete(path)
    return None, False


def _migrate(root: Path, scratch: Path) -> None:
    """One change saves what only the old database held, and puts a new one in its place."""
    change = Change(root, scratch)
    built, stamps = scratch / DATABASE, journal_stamps(root)
    with closing(_caught_up(_created(built), root, scratch)) as db:
        if (root / DATABASE).exists():
            _attach_old(db, root / DATABASE)
            if migration.holds_more(db, root):
                db.begin()
                migration.save(db, change, loading.left_out(db, root, stamps))
                db.commit()
            if own := migration.foreign_tables(db):
                log.warning("The earlier database holds your own %s, which the new one will lack.", some(own))
        if files_are_whole(root):
            migration.mark_combinations(change)
        db.execute("CHECKPOINT")
    kept = _unused(root, "before-migration-{}.duckdb")
    built.rename(change.stage(root / DATABASE))
    change.stage(root / FORMAT_FILE).write_bytes(b"%d\n" % FORMAT)
    for part, kept_part in zip(connections.parts(root / DATABASE), connections.parts(kept), strict=True):
        change.remove(part, kept_as=kept_part)
    change.commit()
    earlier = f" Its earlier database is {kept}." if kept.exists() else ""
    log.info("The warehouse now has format %d.%s", FORMAT, earlier)


def _attach_old(db: Connection, path: Path) -> None:
    quoted = str(path).replace("'", "''")
    db.execute(f"ATTACH '{quoted}' AS old (READ_ONLY)")


def _created(path: Path) -> Connection:
    with ExitStack() as stack:
        db = stack.enter_context(connect(path, read_only=False))
        repository.create_tables(db)
        db.execute("CHECKPOINT")  # Closing would keep quiet about a full disk.
        stack.pop_all()
    return db


def _caught_up(db: Connection, root: Path, scratch: Path) -> Connection:
    """The same connection, which is closed on failure."""
    try:
        db.execute("SET temp_directory = ?", [str(scratch / "spilled")])
        db.begin()
        _catch_up(db, root, scratch)
        db.commit()
    except BaseException:
        db.close()
        raise
    return db


def _catch_up(db: Connection, root: Path, scratch: Path) -> None:
    """Until the commit, the file may have the only sound copy of a damaged task. That is set aside."""
    is_private = scratch.parent != root
    if loading.catch_up(db, root, scratch) and not is_private:
        kept, change = _unused(root, "before-damage-{}"), Change(root, scratch)
        change.stage(kept).mkdir()
        connections.copy(root / DATABASE, change.stage(kept) / DATABASE)
        change.commit()
        log.warning("Its scores as last read are kept: `replay export -w %s` brings them back.", kept)


def _unused(root: Path, pattern: str) -> Path:
    paths = (root / REPLACED / pattern.format(number) for number in count(1))
    return next(path for path in paths if not path.exists())


def _delete(path: Path) -> None:
    for part in connections.parts(path):
        part.unlink(missing_ok=True)


@contextmanager
def _write_lock(root: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout  # Slow to import, and most reads need no lock.

    lock = FileLock(root / "write.lock")
    try:
        lock.acquire(timeout=WRITER_PATIENCE_SECONDS)
    except Timeout:
        log.warning("Waiting for another replay command that is writing to %s.", root)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
