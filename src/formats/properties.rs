//! Seeded property tests of both formats: round trips keep every bit, and damage never panics.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::from_bytes;
use crate::error::Result;
use crate::formats::onnx;
use crate::ir::{Attribute, DType, Graph, Node, Tensor, Type};
use crate::ops::Registry;

const SAMPLES: &[&str] = &[
    include_str!("../../tests/text/control.graph"),
    include_str!("../../tests/text/functions.graph"),
    include_str!("../../tests/text/literals.graph"),
    include_str!("../../tests/text/values.graph"),
];

fn read(bytes: impl Into<Vec<u8>>) -> Result<Graph> {
    from_bytes("sample", bytes.into().into(), &Registry::default())
}

fn tensors() -> impl Strategy<Value = Tensor> {
    // Bytes at the extremes make infinities, NaNs and subnormal numbers likely.
    let byte = prop_oneof![any::<u8>(), select(&[0, 1, 0x7f, 0x80, 0xff][..])];
    (select(DType::ALL), vec(0..3usize, 0..3), vec(byte, 64)).prop_map(
        |(dtype, shape, mut bytes)| {
            let count = shape.iter().product();
            if dtype == DType::String {
                let strings = bytes
                    .chunks(5)
                    .take(count)
                    .map(|chunk| chunk.to_vec().into());
                return Tensor::from_strings(&shape, strings.collect()).unwrap();
            }
            bytes.truncate(dtype.bytes_for(count).unwrap());
            if let (Some(last), used @ 1..) = (bytes.last_mut(), count * dtype.bits() % 8) {
                *last &= (1 << used) - 1;
            }
            Tensor::from_bytes(dtype, &shape, bytes.into()).unwrap()
        },
    )
}

/// What is read must be writable, or refused, without a panic; and what is written must be readable.
fn survive(bytes: Vec<u8>) {
    let Ok(graph) = read(bytes) else { return };
    let text = graph.to_string();
    if !text.contains("stored(") {
        read(text).unwrap();
    }
    if let Ok(encoded) = onnx::encode(&graph) {
        onnx::decode(encoded.into()).unwrap();
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn names_and_bits_survive(tensor in tensors(), name in "(?s).{1,6}|inf|_|f32|graph", float: u32) {
        let mut graph = Graph::default();
        graph.opsets.insert(String::new(), 21);
        let constant = graph.add_constant("", tensor.clone());
        let output = graph.add_value(&name, Type::tensor(DType::F32, [&*format!("d{name}")]));
        graph.main.outputs.push(output);
        graph.main.nodes.push(Node {
            op: "acme.Op".into(),
            operands: vec![Some(constant)],
            attributes: [(name.clone(), Attribute::Float(f32::from_bits(float)))].into(),
            results: vec![Some(output)],
            ..Node::default()
        });
        for copy in [read(graph.to_string()), read(onnx::encode(&graph).unwrap())] {
            let copy = copy.unwrap();
            let (node, result) = (&copy.main.nodes[0], &copy[copy.main.outputs[0]]);
            prop_assert_eq!(copy[node.operands[0].unwrap()].constant.as_ref(), Some(&tensor));
            prop_assert_eq!((&result.name, &result.ty), (&name, &graph[output].ty));
            prop_assert!(matches!(node.attributes[&name], Attribute::Float(x) if x.to_bits() == float));
        }
    }

    #[test]
    fn damaged_onnx_is_read_or_refused(sample in select(SAMPLES), damage in vec(any::<(Index, u8)>(), 1..3)) {
        let mut bytes = onnx::encode(&read(sample).unwrap()).unwrap();
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        survive(bytes);
    }

    #[test]
    fn truncated_onnx_is_refused(sample in select(SAMPLES), length: Index) {
        let bytes = onnx::encode(&read(sample).unwrap()).unwrap();
        prop_assert!(read(&bytes[..length.index(bytes.len())]).is_err());
    }

    #[test]
    fn damaged_text_is_read_or_refused(sample in select(SAMPLES), damage in vec(any::<[Index; 2]>(), 1..3)) {
        let mut words: Vec<_> = sample.split_inclusive([' ', '(', '[']).collect();
        for [from, to] in damage {
            *to.get_mut(&mut words) = *from.get(&words);
        }
        survive(words.concat().into());
    }
}
