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

# Nothing that tells of the machine or of where a line is.
ABIDW = (
    "abidw --exported-interfaces-only --drop-undefined-syms --no-show-locs --no-corpus-path "
    "--no-architecture --no-elf-needed --no-parameter-names --type-id-style hash"
)
# A renamed field is "harmless" to programs that are built already, but not to their sources.
ABIDIFF = "abidiff --harmless --no-added-syms --no-default-suppression"


def hide_private_structs(corpus: Element, headers: Path) -> None:
    """abidw's own option goes by file names alone, and a private header is named checkpoint.h."""
    public = "".join(header.read_text() for header in headers.glob("*.h"))
    for struct in list(corpus.iter("class-decl")):
        if f"struct {struct.get('name')} {{" not in public:
            del struct[:]
            struct.attrib.pop("size-in-bits", None)
            struct.set("is-declaration-only", "yes")


def reached_from(functions: list[Element], types: dict[str, Element]) -> list[Element]:
    reached: list[Element] = []
    waiting = list(functions)
    while waiting:
        reached.append(waiting.pop())
        used = (part.get("type-id", "") for part in reached[-1].iter())
        waiting += [types.pop(name) for name in used if name in types]
    return reached


def describe(library: Path, headers: Path) -> Element:
    """The functions and their types, sorted, so that moving code leaves a record as it was."""
    corpus = ElementTree.fromstring(subprocess.check_output([*ABIDW.split(), library]))
    functions = corpus.findall("abi-instr/function-decl[@elf-symbol-id]")
    if not functions:
        sys.exit(f"{library} has no debug information, so its types are unknown")
    hide_private_structs(corpus, headers)
    types = {entry.attrib["id"]: entry for entry in corpus.findall("abi-instr/*[@id]")}
    for source_file in corpus.findall("abi-instr"):
        corpus.remove(source_file)
    unit = ElementTree.SubElement(corpus, "abi-instr", {"address-size": "64", "path": "api"})
    unit[:] = sorted(
        reached_from(functions, types),
        key=lambda entry: (entry.tag, entry.get("name", ""), entry.get("id", "")),
    )
    ElementTree.indent(corpus, " ")
    return corpus


def write(corpus: Element, path: Path) -> None:
    path.write_text(ElementTree.tostring(corpus, encoding="unicode") + "\n")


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


def is_compatible(record: Path, new: Element) -> bool:
    old = ElementTree.parse(record).getroot()
    for tag, cut in (("enum-decl", cut_new_enumerators), ("class-decl", cut_appended_fields)):
        recorded = {entry.get("name"): entry for entry in definitions(old, tag)}
        for entry in definitions(new, tag):
            if entry.get("name") in recorded:
                cut(entry, recorded[entry.get("name")])
    with tempfile.TemporaryDirectory() as folder:
        write(new, Path(folder, record.name))
        command = [*ABIDIFF.split(), str(record), f"{folder}/{record.name}"]
        return subprocess.run(command, check=False).returncode == 0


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
            write(description, record)
        elif is_compatible(record, description):
            print(f"{library.name} keeps its ABI")
        else:
            print(f"{library.name} breaks the ABI in {record}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
