"""The private copy of a production project's database and history, in which commands work under --from."""

from pathlib import Path

from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.files import PRIVATE_FOLDER, is_project
from ondatra_tui.store.copies import Copy
from ondatra_tui.store.database import WaitCallback


class Production:
    """Another project, whose files are only ever read."""

    def __init__(self, root: Path, checkout: Path) -> None:
        self.root = root.expanduser().resolve()
        if not is_project(self.root):
            raise UnavailableError(f"--from names {self.root}, which has neither models/ nor dbt_project.yml")
        if self.root == checkout:
            raise UnavailableError(f"--from names this very project, {self.root}; give it in another checkout")
        self.folder = checkout / PRIVATE_FOLDER / "from"
        self._copies: list[Copy] = []

    def copy_of(self, path: Path) -> Path:
        """Where the copy of one of production's files is kept. The first one is the database."""
        self._copies.append(Copy(path, self.folder))
        return self._copies[-1].path

    @property
    def database(self) -> Copy:
        return self._copies[0]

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
