"""How MLIR text may be spelled, and what is said when it is refused."""

import isoform
import numpy as np
import pytest
from mlir_programs import BF16, function, printed, tensor

X = np.float32([1, -2])
ABS = function("%r = stablehlo.abs %a : $a", [X], [X])


def main(body):
    return function(body, [X], [X])


SPELLINGS = {
    "byte-order mark, CRLF and tabs": "\ufeff" + ABS.replace("\n", " // note\r\n\t"),
    "one line": ABS.replace("\n", " "),
    "no spaces": "func.func@f(%a:tensor<2xf32>)->tensor<2xf32>"
    "{%r=stablehlo.abs%a:tensor<2xf32>return%r:tensor<2xf32>}",
    "aliases": "!t = tensor<2 x f32>\n#n = {a = [1 : i8, unit]}\n"
    + main("%r = stablehlo.abs %a {my.x = #n} : !t"),
    "brackets in strings": main(r'%r = stablehlo.abs %a {a.s = "}\"//\\"} : $a loc("{\22"(#later))')
    + '#later = loc("f.py":1:2 to :3)',
    "sharding": 'module @m attributes {a.b = 1 : i32} { sdy.mesh @mesh = <["x"=1]>\n'
    + main("""%s = sdy.sharding_constraint %a <@mesh, [{"x", ?}]> : $a
    %t = sdy.reshard %s <@mesh, [{}]> : $a
    %r = stablehlo.abs %t {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"x"}]>]>} : $a""")
    + "}",
    "composite": main('%r = stablehlo.composite "my.abs" %a {decomposition = @my.abs} : ($a) -> $a')
    + ABS.replace("@main", "private @my.abs"),
    "a tuple as the argument": ABS.replace("%a: tensor<2xf32>", "%t: tuple<tensor<2xf32>>").replace(
        "%r =",
        "%a = stablehlo.get_tuple_element %t[0] : (tuple<tensor<2xf32>>) -> tensor<2xf32> %r =",
    ),
    "an unused function with other types": ABS + "func.func private @f(tensor<complex<f32>>)",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name):
    assert isoform.equal(printed(SPELLINGS[name]), ABS, numerics="strict")


BITS = np.arange(11) % 3 == 0
CONSTANTS = [
    ("dense<[6.550400e+04, 0xFC00, -0.0, 1E-7]>", np.float16([65504, -np.inf, -0.0, 1e-7])),
    (
        "dense<[1.401300e-45, 0x7FC00001, 7.038531e-26]>",
        np.uint32([1, 0x7FC00001, 0x15AE43FE]).view("f4"),
    ),
    ("dense<[4.940660e-324, 1.0e+400, 1.0e-400]>", np.float64([5e-324, np.inf, 0])),
    (f"dense<[0.{'0' * 400}1, 1{'0' * 400}.0e-1]>", np.float64([0, np.inf])),
    ("dense<3.1415>", np.full((2, 2), 3.1415, BF16)),
    ("dense<[-9223372036854775808, 9223372036854775807]>", np.int64([-(2**63), 2**63 - 1])),
    ("dense<18446744073709551615>", np.array(2**64 - 1, np.uint64)),
    ("dense<[[255], [-128]]>", np.int8([[-1], [-128]])),
    ("dense<>", np.zeros((0, 4), np.float32)),
    ("dense<[true, false]>", np.array([True, False])),
    (f'dense<"0x{BITS.tobytes().hex()}">', BITS),
    (f'dense<"0x{np.packbits(BITS, bitorder="little").tobytes().hex()}">', BITS),
    (f'dense<"0x{np.arange(101, dtype="<i2").tobytes().hex()}">', np.arange(101, dtype="i2")),
    ("dense_resource<fc.bias>", X),
]


@pytest.mark.parametrize(("literal", "expected"), CONSTANTS, ids=lambda v: str(v)[:20])
def test_constants_keep_every_bit_through_printing(literal, expected):
    text = function(f"%r = stablehlo.constant {literal} : {tensor(expected)}", [], [expected])
    text += (
        f'{{-# dialect_resources: {{builtin: {{fc.bias: "0x40000000{X.tobytes().hex()}"}}}} #-}}'
    )
    for spelled in (text, printed(text), printed(text, "linalg")):
        assert isoform.interpret(spelled).tobytes() == expected.tobytes()


def calls(depth, width):
    """@main, and a chain of functions in which each calls the next `width` times."""
    text = ABS.replace("@main", f"private @f{depth}")
    for k in range(depth):
        body = "".join(
            f"%{n} = call @f{k + 1}(%a) : ($a) -> $a\n" for n in [*range(width - 1), "r"]
        )
        text += main(body).replace("@main", f"private @f{k}" if k else "@main")
    return text


def with_type(name):
    return ABS.replace("tensor<2xf32>", name)


def varying_loop(steps):
    return main(f"""%c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %n = arith.constant {steps} : index
    %r = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a) -> ($a) {{
      %e = tensor.empty(%i) : tensor<?xf32>
      scf.yield %x : $a
    }}""")


REFUSALS = [
    (b"ML\xefR\x0bStableHLO", "MLIR bytecode(.|\n)*as_text"),
    (b"\x10\0\0\0\0\0\n\0", r"jax.export.deserialize\(b\).mlir_module\(\)"),
    ("HloModule jit_f\nENTRY main {}", r"HLO text(.|\n)*lower\(...\).as_text"),
    (ABS.encode("utf-16"), "UTF-16"),
    ("// nothing\n", "no function"),
    (
        main("%r = stablehlo.constant dense_resource<__elided__> : $a"),
        "elided(.|\n)*without an element limit",
    ),
    (with_type("tensor<?x4xf32>"), "give its sizes(.|\n)*or a range"),
    (main("stablehlo.custom_call @shape_assertion(%a) : ($a) -> ()"), "takes an i1"),
    (
        ABS.replace("(%a", '(%p: tensor<i32> {jax.global_constant = "_platform_index"}, %a'),
        "cpu alone",
    ),
    (main("%r = stablehlo.custom_call @my_kernel(%a) : ($a) -> $a"), "@my_kernel"),
    (with_type("tensor<2xf8E4M3FN>"), "f8E4M3FN is not supported"),
    (with_type("tensor<2x!quant.uniform<i8:f32, 1.0>>"), "quantized type"),
    (with_type("tensor<2xi4>"), "i4 is not supported"),
    (main('%r = "stablehlo.all_reduce"(%a) : ($a) -> $a'), "all_reduce(.|\n)*collective"),
    (main("affine.for %i = 0 to 4 {}"), "affine.for is not supported"),
    (main("%r = stablehlo.abs %b : $a"), ":2:20: error: %b is not defined"),
    (main("%a = stablehlo.abs %a : $a"), "%a is defined twice"),
    (main("%r = stablehlo.add %a : $a"), "takes 2 operands"),
    (main("%r:2 = stablehlo.abs %a : $a"), "has 1 results here, not 2"),
    (
        main("%r = stablehlo.abs %a : tensor<3xf32>"),
        r"has the type f32\[2\], but is declared as tensor<3xf32>",
    ),
    (
        main('%r = stablehlo.reverse %a, dims = [1] : $a loc("model.py":7:1)'),
        "comes from model.py:7",
    ),
    (main("%r = stablehlo.constant dense<[1.0, 2.0, 3.0]> : $a"), "must have 2 items"),
    (main('%r = stablehlo.constant dense<"0x0000"> : $a'), "has 2 bytes"),
    (main("%r = stablehlo.constant dense<256> : tensor<i8>"), "out of range for i8"),
    (main('%r = stablehlo.abs %a {s = "open} : $a'), "no closing quote"),
    (ABS[:-3], "expected '}', but found the end"),
    (main("%r = call @main(%a) : ($a) -> $a"), "recursive"),
    (main("%r = call @gone(%a) : ($a) -> $a"), "@gone has no definition"),
    (main("%r = tensor.extract_slice %a[1] [2] [1] : $a to $a"), "leaves axis 0"),
    (
        main("%r = linalg.pack %a inner_dims_pos = [0] inner_tiles = [3] into %a : $a -> $a"),
        "needs a padding_value",
    ),
    (
        main("""%r = tensor.generate { ^bb0(%i: index):
          %t = arith.negf %a : $a
          %v = tensor.extract %t[%i] : $a
          tensor.yield %v : f32
        } : $a"""),
        "may read tensors, but not compute them",
    ),
    (main("%r = arith.truncf %a toward_zero : $a to tensor<2xf16>"), "mode toward_zero is not"),
    (
        main('%r = "arith.truncf"(%a) <{roundingmode = 2 : i32}> : ($a) -> tensor<2xf16>'),
        "rounding mode upward",
    ),
    (
        main("%r = linalg.map { arith.truncf {roundingmode = 1} } ins(%a : $a) outs(%a : $a)"),
        "round to nearest even",
    ),
    (varying_loop(2).replace("scf.for", "scf.for unsigned"), "unsigned bounds"),
    (
        main("""%c = arith.constant dense<1.0> : tensor<1xf32>
        %r = arith.addf %a, %c : $a"""),
        "need one shape",
    ),
    (
        main("""%r = scf.forall (%i) in (2) shared_outs(%o = %a) -> ($a) {
          scf.forall.in_parallel { tensor.parallel_insert_slice %a into %a[0] [2] [1] : $a into $a }
        }"""),
        "into a shared output",
    ),
    (calls(101, 1), "call depth is past the limit of 100"),
    (calls(60, 2), "inlined, the program is past the limit of 1000000 ops"),
    ("%0 = a.b\n" * 1_000_001, ":1000001:4: error: the program is past the limit"),
    (with_type("tensor<" + "1x" * 33 + "f32>"), "rank is past the limit of 32"),
    (with_type("tensor<1000000x1000000xf32>"), "limit"),
    (main("%r = stablehlo.abs %a {x = " + "[" * 100000), "nesting is past the limit of 100"),
    ("module {" * 100000, "nesting is past the limit of 100"),
    (varying_loop(10**9), "unrolling it would pass the limit of 100000 ops"),
]


@pytest.mark.parametrize(("text", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_refusals(tmp_path, text, message):
    path = tmp_path / "f.mlir"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(isoform.Error, match=message):
        isoform.optimize(path, optimize=False)


def test_input_just_inside_the_limits_is_read():
    assert printed(calls(100, 1)) == printed(ABS)
    assert isoform.interpret(varying_loop(100), X).tolist() == X.tolist()


def test_an_error_shows_its_line_with_a_caret():
    with pytest.raises(isoform.Error) as raised:
        printed(main("%r = stablehlo.abs %b : $a"))
    line, caret = str(raised.value).splitlines()[1:3]
    assert line[caret.index("^") :].startswith("%b")
