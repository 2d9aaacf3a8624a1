"""The ctypes binding against the headers, and against the library."""

import ctypes
import os
import re
import subprocess
from enum import IntEnum

import pytest

import ffk
from ffk import checkpoint_binding


def members(base):
    names = vars(ffk.binding) | vars(checkpoint_binding)
    found = [each for each in names.values() if isinstance(each, type)]
    return [each for each in found if issubclass(each, base) and each is not base]


STRUCTS, ENUMS = members(ffk.Sized), members(IntEnum)
SIGNATURES = ffk.SIGNATURES | checkpoint_binding.CheckpointLibrary.signatures
SCALARS = {
    "bool": ctypes.c_bool,
    "char": ctypes.c_char,
    "float": ctypes.c_float,
    "ffk_slice": checkpoint_binding.Slice,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "size_t": ctypes.c_size_t,
    "ffk_status": ffk.Status,
    "void": None,
}


def c_name(kind):
    return "ffk" + re.sub("([A-Z])", r"_\1", kind.__name__).lower()


@pytest.fixture(scope="module")
def header(root):
    text = "".join(each.read_text() for each in (root / "include/ffk").iterdir())
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def body(header, kind):
    return re.search(rf"typedef \w+ {c_name(kind)} (?:FFK_ENUM )?{{(.*?)}}", header, re.DOTALL)[1]


def may_stand_for(header, declaration):
    """The ctypes types that suit a C declaration."""
    base, stars = (
        declaration.replace("const", "").replace("*", " ").split()[0],
        declaration.count("*"),
    )
    if stars == 0:
        if bracket := re.search(r"\[(\d+)]", declaration):
            return [SCALARS[base] * int(bracket[1])]
        if base in SCALARS:
            return [SCALARS[base]]
        assert f"typedef enum {base} " in header
        return [ctypes.c_int32]
    if base == "char":
        return [ctypes.c_char_p]
    if stars == 2 and base != "void":
        return [ctypes.POINTER(each) for each in may_stand_for(header, f"{base} *")]
    return [ctypes.c_void_p] + [ctypes.POINTER(each) for each in STRUCTS if c_name(each) == base]


@pytest.mark.parametrize("struct", STRUCTS)
def test_a_struct_has_the_headers_fields_in_order_and_of_their_types(header, struct):
    declared = []
    for statement in body(header, struct).split(";")[:-1]:
        base, declarators = re.match(r"\s*((?:const )?\w+)(.*)", statement, re.DOTALL).groups()
        declared += [base + " " + each for each in declarators.split(",")]
    fields = ffk.Sized._fields_ + struct._fields_
    names = [re.search(r"(\w+)(\[\d+])?$", each)[1] for each in declared]
    assert [name for name, _ in fields] == names
    for (name, kind), declaration in zip(fields, declared, strict=True):
        assert kind in may_stand_for(header, declaration), name


def test_the_compiler_agrees_on_sizes_and_offsets(root):
    claims = []
    for struct in STRUCTS:
        claims.append(f"sizeof({c_name(struct)}) == {ctypes.sizeof(struct)}")
        for name, _ in struct._fields_:
            claims.append(f"offsetof({c_name(struct)}, {name}) == {getattr(struct, name).offset}")
    source = "#include <ffk/checkpoint.h>\n" + "".join(
        f'_Static_assert({c}, "{c}");\n' for c in claims
    )
    command = [os.environ.get("CC", "cc"), "-fsyntax-only", "-I", root / "include", "-xc", "-"]
    result = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
    assert len(claims) > 50
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("enum", ENUMS)
def test_an_enum_has_the_headers_values(header, enum):
    declared = re.findall(rf"{c_name(enum).upper()}_(\w+) = (\d+)", body(header, enum))
    assert {(each.name, str(each.value)) for each in enum} <= set(declared)


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_function_has_the_headers_signature(header, name):
    result, parameters = re.search(rf"FFK_API ([^(]*)\bffk_{name}\((.*?)\)", header, re.S).groups()
    declared = [result] + ([] if parameters == "void" else parameters.split(","))
    for kind, declaration in zip(SIGNATURES[name], declared, strict=True):
        assert kind in may_stand_for(header, declaration), declaration


def test_the_library_lists_every_type_of_the_header(header, library_path):
    declared = re.findall(r"FFK_TYPE_(\w+) = ([1-9]\d*)", body(header, ffk.Type))
    listed = ffk.Library(library_path).types()
    assert [(info.name.decode().upper(), str(n)) for n, info in listed.items()] == declared


def matrix(struct, rows, cols, values):
    data = (ctypes.c_float * len(values))(*values)
    described = struct(data=ctypes.addressof(data), type=ffk.Type.F32, rows=rows, cols=cols)
    described.values = data
    return described


def test_a_layer_runs_and_a_refusal_is_raised_with_its_message(library_path):
    library = ffk.Library(library_path)
    context = ffk.Context(library, "cpu", threads=1)
    # SiLU of 64 is 64 in f32, so the answer is exact.
    desc = ffk.FfnDesc(
        gate=matrix(ffk.Weights, 1, 2, [32, 16]),
        up=matrix(ffk.Weights, 1, 2, [3, -1]),
        down=matrix(ffk.Weights, 2, 1, [0.5, -2]),
    )
    op = library.create("ffn", context.stream, desc)
    x, y = matrix(ffk.View, 1, 2, [1, 2]), matrix(ffk.View, 1, 2, [0, 0])
    library.run(op, context.stream, ffk.Args(x=x, y=y))
    assert list(y.values) == [32, -128]
    with pytest.raises(ffk.Error, match="3"):
        library.run(op, context.stream, ffk.Args(x=matrix(ffk.View, 1, 3, [1, 2, 3]), y=y))
    library.op_destroy(op)
    context.close()


def test_mistakes_are_named(library_path, tmp_path):
    with pytest.raises(TypeError, match="View has no field 'columns'"):
        ffk.View(columns=1)
    with pytest.raises(ffk.Error, match=r"cannot load .*absent\.so"):
        ffk.Library(tmp_path / "absent.so")
    for device in ("gpu", "cuda:", "cuda:-1"):
        with pytest.raises(ffk.Error, match="is no device"):
            ffk.Context(ffk.Library(library_path), device)
