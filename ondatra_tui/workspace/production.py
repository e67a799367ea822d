"""The private copy of a production project's database and history, in which commands work under --from."""

from pathlib import Path

from ondatra_tui.engine.inputs import whole_logic
from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.files import PRIVATE_FOLDER, is_project
from ondatra_tui.project.project import Project
from ondatra_tui.store.backends.file import FileStore
from ondatra_tui.store.copies import Copy
from ondatra_tui.store.database import Database, WaitCallback
from ondatra_tui.store.state.model_state import LEDGER_PREFIX, QUARANTINE_PREFIX, REJECTED, SCHEMA
from ondatra_tui.workspace.data_files import DataFiles


class Production:
    """Another project, whose files are only ever read."""

    def __init__(self, root: Path, checkout: Path) -> None:
        self.root = root.expanduser().resolve()
        if not is_project(self.root):
            raise UnavailableError(f"--from names {self.root}, which has neither models/ nor dbt_project.yml")
        if self.root == checkout:
            raise UnavailableError(f"--from names this very project, {self.root}; give it in another checkout")
        self.folder = checkout / PRIVATE_FOLDER / "from"
        self.files = DataFiles(checkout, self.root, self.folder / "files")
        self._copies: list[Copy] = []

    def copy_of(self, path: Path) -> Path:
        """Where the copy of one of production's files is kept. The first one is the database."""
        self._copies.append(Copy(path, self.folder))
        return self._copies[-1].path

    @property
    def database(self) -> Copy:
        return self._copies[0]

    def restore_undone(self, project: Project, database: Database, wait: float, waiting: WaitCallback) -> None:
        """Bring back production's rows and state for each table whose edits have been undone."""
        with database.open(project, wait, waiting, read_only=True) as session:
            tables = (model for model in project.models.values() if model.kind.stores_rows)
            states = ((model, session.contents.state(model.key)) for model in tables)
            undone = {
                model.key: state.kind is model.kind and state.version.fingerprint == state.origin.fingerprint
                for model, state in states
                if state and state.origin and state.origin.logic == whole_logic(project, model.key)
            }  # for each, whether its rows are production's all the same
        if not undone:
            return
        rewritten = [project.models[key] for key, same_rows in undone.items() if not same_rows]
        names = [(model.schema, model.table) for model in rewritten]
        names += [(SCHEMA, prefix + key) for key in undone for prefix in (QUARANTINE_PREFIX, LEDGER_PREFIX)]
        assert isinstance(database.store, FileStore)
        with database.turn(waiting):
            since = database.store.peek_version()
            if self.database.restore(names, wait, waiting, [*undone, *(key + REJECTED for key in undone)]):
                database.store.expect_changes(since, {model.key for model in rewritten})
            else:
                self.refresh(wait, waiting, force=True)

    def refresh(self, wait: float, waiting: WaitCallback, *, force: bool = False) -> None:
        """Copy what production has changed. A new database takes the history along, as that describes it."""
        if not self.database.original.exists():
            raise UnavailableError(f"{self.database.original} does not exist; --from needs a project that has run")
        whole = force or not self.database.is_current()
        for copy in self._copies:
            if whole or not copy.is_current():
                copy.make(wait, waiting)
        for record in self.folder.glob("*.origin") if whole else ():
            if all(record.stem != copy.path.name for copy in self._copies):  # it is of another production
                Copy(Path(record.stem), self.folder).discard()
