use super::{NEWEST, graph, last_call};
use crate::ir::{DType, Tensor};
use crate::ops::{self, Op, Registry};

const INPUTS: &str = "x: f32[n, 6], image: f32[1, 3, 6, 6], w: f32[8, 3, 3, 3], half: f16[2], list: i64[1], on: bool[]";

#[test]
fn every_signature_parses_and_every_definition_has_one() {
    for name in Registry::default().names() {
        assert!(Op::standard(&name).is_some(), "{name}");
    }
    for definition in ops::standard::definitions() {
        assert!(
            Op::standard(definition.name).is_some(),
            "{}",
            definition.name
        );
    }
}

#[test]
fn an_opset_has_only_its_own_operators() {
    let cases = [
        ("Gelu", 19, false),
        ("Gelu", 20, true),
        ("Upsample", 9, true),
        ("Upsample", 10, false),
        ("Relu", 6, false),
        ("Relu", NEWEST + 1, false),
        ("Scan", 8, false),
    ];
    for (name, opset, expected) in cases {
        assert_eq!(
            Registry::default().get(&name.into(), opset).is_some(),
            expected,
            "{name} {opset}"
        );
    }
}

#[test]
fn different_spellings_have_one_normal_form() {
    let cases = [
        ("y = Transpose(x)", "y = Transpose(x, perm = [1, 0])"),
        (
            "y = ReduceSum(x)",
            "y = ReduceSum(x, [-1, 0], noop_with_empty_axes = 1)",
        ),
        ("y = Squeeze(image)", "y = Squeeze(image, [-4])"),
        (
            "y = Slice(x, [-2], [99], [1])",
            "y = Slice(x, [0, 4], [9223372036854775807, 6])",
        ),
        (
            "y = Pad(x, [1, 2], _, [-1])",
            "y = Pad(x, [0, 1, 0, 2], 0.0)",
        ),
        (
            "y, z = Split(x, axis = -1, num_outputs = 2)",
            "y, z = Split(x, [3, 3], axis = 1)",
        ),
        (
            "y = Conv(image, w, auto_pad = \"SAME_UPPER\", strides = [2, 1])",
            "y = Conv(image, w, pads = [0, 1, 1, 1], strides = [2, 1])",
        ),
    ];
    for (first, second) in cases {
        let [mut a, mut b] = [first, second].map(|body| last_call(NEWEST, INPUTS, body));
        ops::normalize(&mut a);
        ops::normalize(&mut b);
        assert_eq!(a, b, "{first}");
    }
}

#[test]
fn a_call_is_writable_only_where_its_opset_can_store_it() {
    let cases = [
        (11, "Unsqueeze(x, [0])", None),
        (11, "Unsqueeze(x, list)", Some("must be a constant")),
        (13, "Reshape(x, [-1], allowzero = 1)", None),
        (
            13,
            "Reshape(x, [0, 6], allowzero = 1)",
            Some("no `allowzero`"),
        ),
        (9, "Slice(x, [0], [6], [1], [2])", Some("no `steps`")),
        (9, "Gemm(x, x, transB = 1)", Some("needs `C`")),
        (10, "Equal(x, x)", Some("cannot be f32")),
        (11, "Resize(x, _, _, [2, 2])", None),
        (11, "Cast(x, to = bf16)", Some("cannot give bf16")),
        (
            18,
            "Pad(x, [0, 1, 0, 1], mode = \"wrap\")",
            Some("cannot wrap"),
        ),
        (17, "Gelu(x)", Some("has no Gelu")),
    ];
    for (opset, call, expected) in cases {
        match (
            ops::writable(&last_call(opset, INPUTS, &format!("y = {call}"))),
            expected,
        ) {
            (Ok(()), None) => {}
            (Err(error), Some(part)) if error.message().contains(part) => {}
            (verdict, _) => panic!("{call} in opset {opset}: {verdict:?}"),
        }
    }
}

#[test]
fn slots_move_to_where_an_opset_stores_them() {
    let cases = [
        (9, "y = Pad(x, [0, 1, 0, 1], 2.0)", 1, "pads value"),
        (11, "y = Squeeze(image, [0])", 1, "axes"),
        (13, "y = Squeeze(image, axes = [0])", 2, ""),
        (10, "y = Resize(x, _, [1.0, 2.0])", 2, ""),
        (11, "y = Resize(x, _, _, [2, 2])", 4, ""),
        (18, "y, z = Split(x, axis = 1)", 1, "axis num_outputs"),
        (13, "y, z = Split(x, axis = 1, num_outputs = 2)", 2, "axis"),
    ];
    for (opset, body, operands, attributes) in cases {
        let mut graph = graph(NEWEST, INPUTS, body).unwrap();
        let mut node = graph.main.nodes.pop().unwrap();
        ops::spell(&mut graph, &mut node, opset).unwrap();
        let names: Vec<_> = node.attributes.keys().map(String::as_str).collect();
        assert!(node.operands.iter().all(Option::is_some), "{body}");
        assert_eq!(
            (node.operands.len(), &*names.join(" ")),
            (operands, attributes),
            "{body}"
        );
    }
}

#[test]
fn a_float_attribute_takes_the_type_of_its_position() {
    let mut call = last_call(9, INPUTS, "y = Clip(half)");
    call.set("min", Tensor::scalar(0.5f32));
    ops::normalize(&mut call);
    assert_eq!(call.dtype("min").unwrap(), DType::F16);
}

#[test]
fn changes_of_meaning_and_chance_are_reported() {
    let cases = [
        (11, "Softmax(image)", false, false),
        (11, "Softmax(x)", true, false),
        (13, "Softmax(image, axis = 1)", true, false),
        (10, "Resize(x, _, [1.0, 2.0])", false, false),
        (13, "Dropout(x)", true, false),
        (13, "Dropout(x, 0.5, on)", true, true),
        (13, "RandomNormalLike(x)", true, true),
    ];
    for (opset, text, portable, random) in cases {
        let call = last_call(opset, INPUTS, &format!("y = {text}"));
        assert_eq!(
            (ops::is_portable(&call), ops::is_random(&call)),
            (portable, random),
            "{text}"
        );
    }
}
