"""A folder of results. An earlier report is replaced only once the whole new one is written."""

from pathlib import Path
from tempfile import TemporaryDirectory

from results import Row

from .cases import gather
from .reading import BadInput
from .tables import LEGEND, markdown


def is_earlier_report(path: Path) -> bool:
    if path.suffix == ".parquet":
        from .parquet import holds_results

        return holds_results(path)
    with path.open("rb") as file:
        return (LEGEND.encode() if path.suffix == ".md" else b"Matplotlib") in file.read(4096)


def write_files(rows: list[Row], folder: Path, plots: str) -> list[Path]:
    try:  # Late, because printing tables and comparing need neither package.
        from .parquet import write_parquet

        if plots != "none":
            from .plots import write_plots
    except ModuleNotFoundError as error:
        raise BadInput(f"--output needs a package: pip install {error.name}") from None
    cases, parquet, tables = gather(rows), folder / "results.parquet", folder / "results.md"
    write_parquet(rows, parquet)
    tables.write_text(markdown(cases), encoding="utf-8")
    return [parquet, tables, *(write_plots(cases, folder, plots) if plots != "none" else [])]


def write_folder(rows: list[Row], folder: Path, plots: str) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".report-", dir=folder) as staging:
        moves = {new: folder / new.name for new in write_files(rows, Path(staging), plots)}
        for path in moves.values():
            if path.exists() and not (path.is_file() and is_earlier_report(path)):
                raise BadInput(f"{path} is not from an earlier report, so it is not replaced")
        return [new.replace(path) for new, path in moves.items()]
