//! The IR version and the operator sets that a model must declare.

use indexmap::IndexMap;

use super::proto::OperatorSetIdProto;
use crate::ir::{DType, Node, Type};

pub const WITH_CONSTANT_INITIALIZERS: i64 = 4;
pub const WITH_SPARSE_INITIALIZERS: i64 = 6;
pub const WITH_FUNCTIONS: i64 = 8;
pub const WITH_ATTRIBUTE_DEFAULTS: i64 = 9;
pub const WITH_OVERLOADS: i64 = 10;
pub const WITH_TYPES_IN_FUNCTIONS: i64 = 10;

/// The first opset whose `Constant` holds anything but floats.
pub const OPSET_WITH_ALL_CONSTANTS: i64 = 9;
/// The first opset whose `Constant` takes a sparse tensor.
pub const OPSET_WITH_SPARSE_CONSTANTS: i64 = 11;

/// The IR version that ONNX released together with an opset.
pub fn for_opset(opset: i64) -> i64 {
    match opset {
        ..=9 => 4,
        10 => 5,
        11 => 6,
        12..=14 => 7,
        15..=18 => 8,
        19..=20 => 9,
        21..=22 => 10,
        23 => 11,
        24 => 12,
        25..=27 => 13,
        28.. => 14,
    }
}

pub fn for_dtype(dtype: DType) -> i64 {
    match dtype {
        DType::BF16 => 4,
        DType::F8E4M3FN | DType::F8E4M3FNUZ | DType::F8E5M2 | DType::F8E5M2FNUZ => 9,
        DType::U4 | DType::I4 => 10,
        DType::F4E2M1 => 11,
        DType::F8E8M0 => 12,
        DType::U2 | DType::I2 => 13,
        DType::F6E2M3 | DType::F6E3M2 => 14,
        _ => 3,
    }
}

pub fn for_type(ty: &Type) -> i64 {
    match ty {
        Type::Tensor(dtype, _) => for_dtype(*dtype),
        Type::Sparse(dtype, _) => for_dtype(*dtype).max(8),
        Type::Optional(item) => for_type(item).max(8),
        Type::Sequence(item) | Type::Map(_, item) => for_type(item),
        Type::Unknown | Type::Opaque(_) => 3,
    }
}

/// `declared`, and then every other domain that `nodes` use, at the version that `model` has for
/// it or else at 1. The standard domain is never guessed, since its versions differ in meaning.
pub fn imports(
    declared: &IndexMap<String, i64>,
    nodes: &[&Node],
    model: &IndexMap<String, i64>,
) -> IndexMap<String, i64> {
    let mut imports = declared.clone();
    for domain in nodes.iter().map(|node| &*node.op.domain) {
        if !imports.contains_key(domain) {
            let version = model.get(domain).copied();
            let version = version.or((!domain.is_empty()).then_some(1));
            imports.extend(version.map(|version| (domain.to_owned(), version)));
        }
    }
    imports
}

pub fn encode(imports: IndexMap<String, i64>) -> Vec<OperatorSetIdProto> {
    let import = |(domain, version)| OperatorSetIdProto { domain, version };
    imports.into_iter().map(import).collect()
}
