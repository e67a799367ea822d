"""What files were found to hold, and its cache on disk. The cache has no values, and losing it costs only time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from ondatra_tui.hashing import digest
from ondatra_tui.project.files import FileStamp


class Shape(msgspec.Struct, omit_defaults=True):
    """The findings on a column, on a part of a nested one, or on whole rows."""

    forms: dict[str, str] = {}
    """The forms of its values, each with a file that has such a value."""
    fields: dict[str, "Shape"] = {}
    items: "Shape | None" = None  # of its lists
    advice: str = ""

    def field(self, name: str) -> "Shape":
        return self.fields.setdefault(name, Shape())

    @classmethod
    def union(cls, shapes: Iterable["Shape"]) -> "Shape":
        united = cls()
        for shape in shapes:
            united.absorb(shape)
        return united

    def absorb(self, other: "Shape") -> None:
        self.forms |= {form: path for form, path in other.forms.items() if form not in self.forms}
        for name, shape in other.fields.items():
            self.field(name).absorb(shape)
        if other.items:
            self.items = self.items or Shape()
            self.items.absorb(other.items)

    def walk(self, name: str = "") -> Iterator[tuple[str, "Shape"]]:
        """This shape and all that are nested in it, with their dotted names."""
        yield name, self
        for key, field in self.fields.items():
            yield from field.walk(f"{name}.{key}" if name else key)
        if self.items:
            yield from self.items.walk(name)

    def outline(self) -> tuple[object, ...]:
        """The findings without their files, for comparing."""
        fields = tuple((name, shape.outline()) for name, shape in self.fields.items())
        return frozenset(self.forms), fields, self.items and self.items.outline(), self.advice


class Batch(msgspec.Struct, omit_defaults=True):
    """Files with the same columns, and the findings on all their rows together."""

    paths: list[str]
    shape: Shape
    """Its fields are the columns. It has no forms if the files have no rows."""
    layout: dict[str, str] = {}  # the options that say where rows and fields begin
    remarks: dict[str, dict[str, str]] = {}  # by subject, what is to be said of single files


class Findings(msgspec.Struct):
    """The findings on the files of one read."""

    edition: str
    stamps: dict[str, FileStamp] = {}
    batches: list[Batch] = []
    digests: dict[str, str] = {}  # of those files whose content had to be compared

    @classmethod
    @contextmanager
    def cached(cls, path: Path, edition: str, stamps: Mapping[str, FileStamp]) -> Iterator["Findings"]:
        """Load what still holds for files with these stamps, and save it afterwards with what was added."""
        old, saved = cls(edition), b""
        with suppress(OSError, msgspec.DecodeError):
            old = msgspec.json.decode(saved := path.read_bytes(), type=cls)
        same = {name for name, stamp in old.stamps.items() if stamps.get(name) == stamp and old.edition == edition}
        findings = cls(edition, dict(stamps), digests=_among(old.digests, same))
        for batch in old.batches:
            # A finding may not hold for the other files once the file that it was made in has changed or gone.
            witnesses = {name for _, shape in batch.shape.walk() for name in shape.forms.values() if name}
            if witnesses <= same and (paths := [name for name in batch.paths if name in same]):
                remarks = {subject: _among(said, same) for subject, said in batch.remarks.items()}
                findings.batches.append(Batch(paths, batch.shape, batch.layout, remarks))
        try:
            yield findings
        finally:
            with suppress(OSError, UnicodeError):
                if (encoded := msgspec.json.encode(findings)) != saved:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(encoded)

    def complete(self, examine: Callable[[list[str]], Iterable[Batch]]) -> None:
        """Examine the new files. Batches with equal findings become one, so that many deliveries leave few."""
        new = self.stamps.keys() - {path for batch in self.batches for path in batch.paths}
        # The largest comes first, and not the oldest, which would be the first to be archived.
        added = examine(sorted(new, key=lambda path: (-self.stamps[path][0], digest(path)))) if new else ()
        merged: dict[object, Batch] = {}
        for batch in [*self.batches, *added]:
            first = merged.setdefault((batch.shape.outline(), *batch.layout.items()), batch)
            if first is not batch:
                first.paths += batch.paths
                for subject, said in batch.remarks.items():
                    first.remarks.setdefault(subject, {}).update(said)
        self.batches = list(merged.values())

    def with_rows(self) -> list[Batch]:
        """The batches that have rows, in the order of their first files, or else one that has columns."""
        places = {path: place for place, path in enumerate(self.stamps)}
        batches = sorted(self.batches, key=lambda batch: min(map(places.__getitem__, batch.paths)))
        return [batch for batch in batches if batch.shape.forms] or [one for one in batches if one.shape.fields][:1]


def _among(by_path: Mapping[str, str], paths: set[str]) -> dict[str, str]:
    return {path: value for path, value in by_path.items() if path in paths}
