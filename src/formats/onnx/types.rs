//! Types, to and from `TypeProto`.

use std::sync::Arc;

use super::proto::{
    Dimension, ItemType, MapType, OpaqueType, TensorShapeProto, TensorType, TypeProto,
};
use crate::error::{Result, ensure};
use crate::ir::{DType, Dim, HIGHEST_RANK, Type};

/// What exporters write for an extent that they do not know. Two of these need not be equal.
const PLACEHOLDERS: &[&str] = &[
    "",
    "?",
    "*",
    "-1",
    "none",
    "null",
    "n/a",
    "unk",
    "unknown",
    "dynamic",
    "dynamicdimension",
];

pub fn read(proto: &TypeProto) -> Result<Type> {
    let item = |ty: &Option<TypeProto>| ty.as_ref().map_or(Ok(Type::Unknown), read).map(Arc::new);
    Ok(if let Some(tensor) = &proto.tensor_type {
        read_tensor(tensor, Type::Tensor)?
    } else if let Some(sparse) = &proto.sparse_tensor_type {
        read_tensor(sparse, Type::Sparse)?
    } else if let Some(sequence) = &proto.sequence_type {
        Type::Sequence(item(&sequence.elem_type)?)
    } else if let Some(optional) = &proto.optional_type {
        Type::Optional(item(&optional.elem_type)?)
    } else if let Some(map) = &proto.map_type
        && let Some(key) = DType::from_code(map.key_type.into())
    {
        Type::Map(key, item(&map.value_type)?)
    } else if let Some(opaque) = &proto.opaque_type {
        Type::Opaque(Arc::new((opaque.domain.clone(), opaque.name.clone())))
    } else {
        Type::Unknown
    })
}

fn read_tensor(proto: &TensorType, make: fn(DType, Option<Arc<[Dim]>>) -> Type) -> Result<Type> {
    let dims = proto.shape.as_ref().map(|shape| &shape.dim[..]);
    check_rank(dims.unwrap_or_default().len())?;
    let shape = dims.map(|dims| dims.iter().map(read_dim).collect());
    let dtype = DType::from_code(proto.elem_type.into());
    Ok(dtype.map_or(Type::Unknown, |dtype| make(dtype, shape)))
}

fn read_dim(dim: &Dimension) -> Dim {
    let placeholder = |word: &&str| word.eq_ignore_ascii_case(&dim.dim_param);
    match dim.dim_value {
        Some(extent @ 0..) => extent.into(),
        _ if PLACEHOLDERS.iter().any(placeholder) => Dim::UNKNOWN,
        _ => Dim::named(&dim.dim_param),
    }
}

pub fn check_rank(rank: usize) -> Result<()> {
    ensure!(
        rank <= HIGHEST_RANK,
        "rank {rank} is over the limit of {HIGHEST_RANK}"
    );
    Ok(())
}

/// An extent is left unnamed unless it is a number or a symbol for which `keep` holds.
/// `None` if the type, or that of its items, is unknown.
pub fn write(ty: &Type, keep: &dyn Fn(&str) -> bool) -> Option<TypeProto> {
    let dim = |dim: &Dim| Dimension {
        dim_value: dim.as_i64().filter(|&extent| extent >= 0),
        dim_param: dim.name().filter(|name| keep(name)).unwrap_or("").into(),
        denotation: String::new(),
    };
    let tensor = |dtype: &DType, shape: &Option<Arc<[Dim]>>| TensorType {
        elem_type: dtype.code() as i32,
        shape: shape.as_ref().map(|dims| TensorShapeProto {
            dim: dims.iter().map(dim).collect(),
        }),
    };
    let holding = |item| {
        let elem_type = Some(write(item, keep)?);
        Some(Box::new(ItemType { elem_type }))
    };
    let mut proto = TypeProto::default();
    match ty {
        Type::Unknown => return None,
        Type::Tensor(dtype, shape) => proto.tensor_type = Some(tensor(dtype, shape)),
        Type::Sparse(dtype, shape) => proto.sparse_tensor_type = Some(tensor(dtype, shape)),
        Type::Sequence(item) => proto.sequence_type = Some(holding(item)?),
        Type::Optional(item) => proto.optional_type = Some(holding(item)?),
        Type::Map(key, item) => {
            let (key_type, value_type) = (key.code() as i32, Some(write(item, keep)?));
            proto.map_type = Some(Box::new(MapType {
                key_type,
                value_type,
            }));
        }
        Type::Opaque(path) => {
            let (domain, name) = (**path).clone();
            proto.opaque_type = Some(Box::new(OpaqueType { domain, name }));
        }
    }
    Some(proto)
}
