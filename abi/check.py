"""Records the ABI of shared libraries, or checks that they still offer the recorded one.

    abi/check.py [--record] LIBRARY...

A library may add functions and enumerators, and a struct that starts with `struct_size` may grow
at its end. abidiff's suppressions cannot say just that: they would also hide other changes to a
struct that grew. So the permitted additions are cut from the new description, and whatever
difference abidiff then finds is a break.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

HERE = Path(__file__).resolve().parent

# Public types only, and nothing that tells of the machine or of where a line is.
ABIDW = (
    "abidw --exported-interfaces-only --drop-private-types --drop-undefined-syms --short-locs "
    "--no-show-locs --no-corpus-path --no-comp-dir-path --no-architecture --no-elf-needed "
    "--no-parameter-names --type-id-style hash"
)
# A renamed field is "harmless" to programs that are built already, but not to their sources.
ABIDIFF = "abidiff --harmless --no-added-syms --no-default-suppression"


def describe(library: Path, headers: Path) -> str:
    command = [*ABIDW.split(), "--headers-dir", str(headers), str(library)]
    text = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    if "<function-decl" not in text:
        sys.exit(f"{library} has no debug information, so its types are unknown")
    return text


def definitions(corpus: Element, tag: str) -> list[Element]:
    return [entry for entry in corpus.iter(tag) if entry.get("is-declaration-only") != "yes"]


def cut_new_enumerators(enum: Element, old: Element) -> None:
    known = {entry.get("name") for entry in old.findall("enumerator")}
    for entry in enum.findall("enumerator"):
        if entry.get("name") not in known:
            enum.remove(entry)


def cut_appended_fields(struct: Element, old: Element) -> None:
    """Leaves a field in the old tail padding, where old programs pass bytes that were never set."""
    first = old.find("data-member/var-decl")
    old_bits = int(old.attrib["size-in-bits"])
    if first is None or first.get("name") != "struct_size":
        return
    for field in struct.findall("data-member"):
        if int(field.attrib["layout-offset-in-bits"]) >= old_bits:
            struct.remove(field)
            struct.set("size-in-bits", str(old_bits))


def is_compatible(record: Path, description: str) -> bool:
    old, new = ElementTree.parse(record).getroot(), ElementTree.fromstring(description)
    for tag, cut in (("enum-decl", cut_new_enumerators), ("class-decl", cut_appended_fields)):
        recorded = {entry.get("name"): entry for entry in definitions(old, tag)}
        for entry in definitions(new, tag):
            if entry.get("name") in recorded:
                cut(entry, recorded[entry.get("name")])
    with tempfile.TemporaryDirectory() as folder:
        # abidiff knows the format by the file's first bytes, which both then spell alike.
        paths = [Path(folder, "old.xml"), Path(folder, "new.xml")]
        for corpus, path in zip((old, new), paths, strict=True):
            ElementTree.ElementTree(corpus).write(path)
        return subprocess.run([*ABIDIFF.split(), *paths], check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description="Checks libraries against their recorded ABI.")
    parser.add_argument("libraries", metavar="LIBRARY", type=Path, nargs="+")
    parser.add_argument("--record", action="store_true", help="replace the records instead")
    parser.add_argument("--records", type=Path, default=HERE, help="their folder")
    parser.add_argument("--headers", type=Path, default=HERE.parent / "include" / "ffk")
    arguments = parser.parse_args()

    status = 0
    for library in arguments.libraries:
        record = arguments.records / f"{library.stem}.xml"
        description = describe(library, arguments.headers)
        if arguments.record:
            record.write_text(description)
        elif is_compatible(record, description):
            print(f"{library.name} keeps its ABI")
        else:
            print(f"{library.name} breaks the ABI in {record}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
