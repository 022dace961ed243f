//! How names, strings, types and elements are written.

use std::borrow::Cow;
use std::fmt::Write;

use half::{bf16, f16};
use logos::Logos;

use crate::ir::{DType, Dim, Graph, OpName, Tensor, Type, ValueId};
use crate::ops;
use crate::syntax::lexer::Token;

/// The kinds of attribute, by their codes in ONNX.
pub const KINDS: &[&str] = &[
    "undefined",
    "float",
    "int",
    "string",
    "tensor",
    "graph",
    "floats",
    "ints",
    "strings",
    "tensors",
    "graphs",
    "sparse_tensor",
    "sparse_tensors",
    "type_proto",
    "type_protos",
];

pub fn name(name: &str) -> Cow<'_, str> {
    let is_word = Token::lexer(name).next() == Some(Ok(Token::Word(name)));
    let is_reserved = matches!(name, "_" | "true" | "false" | "inf" | "nan");
    match is_word && !is_reserved && DType::from_name(name).is_none() {
        true => name.into(),
        false => quoted(name.as_bytes(), '`').into(),
    }
}

pub fn string(bytes: &[u8]) -> String {
    quoted(bytes, '"')
}

fn quoted(bytes: &[u8], quote: char) -> String {
    let mut text = String::from(quote);
    let escape = |text: &mut String, bytes: &[u8]| {
        text.extend(bytes.iter().map(|byte| format!("\\x{byte:02x}")));
    };
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            match letter {
                '\n' | '\r' | '\t' | '\\' => text.extend(letter.escape_default()),
                _ if letter == quote => text.extend(['\\', quote]),
                _ if letter.is_control() => escape(&mut text, letter.to_string().as_bytes()),
                _ => text.push(letter),
            }
        }
        escape(&mut text, chunk.invalid());
    }
    text.push(quote);
    text
}

pub fn domain(domain: &str) -> String {
    let parts: Vec<_> = domain.split('.').map(name).collect();
    match parts.iter().all(|part| matches!(part, Cow::Borrowed(_))) {
        true => domain.to_owned(),
        false => quoted(domain.as_bytes(), '`'),
    }
}

/// An operator in backticks is taken as it stands, with no check.
pub fn operator(op: &OpName, verbatim: bool) -> String {
    let mut text = match &*op.domain {
        "" => String::new(),
        other => domain(other) + ".",
    };
    let reads_as_builtin = op.domain.is_empty() && !op.name.starts_with(char::is_uppercase);
    match verbatim || reads_as_builtin {
        true => text += &quoted(op.name.as_bytes(), '`'),
        false => text += &name(&op.name),
    }
    text.extend(
        op.overload
            .iter()
            .map(|overload| format!("@{}", name(overload))),
    );
    text
}

pub fn ty(of: &Type) -> String {
    match of {
        Type::Tensor(dtype, Some(dims)) => format!("{dtype}[{}]", joined(dims.iter().map(extent))),
        Type::Sparse(dtype, shape) => {
            format!("sparse({})", ty(&Type::Tensor(*dtype, shape.clone())))
        }
        Type::Sequence(item) => format!("sequence({})", ty(item)),
        Type::Optional(item) => format!("optional({})", ty(item)),
        Type::Map(key, item) => format!("map({key}, {})", ty(item)),
        Type::Opaque(path) => {
            format!(
                "opaque({}, {})",
                string(path.0.as_bytes()),
                string(path.1.as_bytes())
            )
        }
        Type::Unknown | Type::Tensor(_, None) => of.to_string(),
    }
}

/// A number, a symbol, a sum of their products, or else `?`.
fn extent(dim: &Dim) -> String {
    if let Some(symbol) = dim.name() {
        return name(symbol).into_owned();
    }
    let text = dim
        .substitute(&|symbol| Some(Dim::named(&name(symbol?))))
        .to_string();
    match text.contains(['(', '?']) || matches!(dim.as_i64(), Some(..0)) {
        true => "?".into(),
        false => text,
    }
}

pub fn joined(items: impl IntoIterator<Item: AsRef<str>>) -> String {
    let mut text = String::new();
    for (index, item) in items.into_iter().enumerate() {
        text += if index == 0 { "" } else { ", " };
        text += item.as_ref();
    }
    text
}

/// A scalar or a flat list, if that reads back to the same bits.
pub fn literal(tensor: &Tensor) -> Option<String> {
    let elements = joined(elements(tensor, usize::MAX)?);
    Some(if tensor.rank() == 0 {
        elements
    } else {
        format!("[{elements}]")
    })
}

/// A small constant's elements, or else its type.
pub fn brief(tensor: &Tensor) -> String {
    const SHOWN: usize = 8;
    let elements = (tensor.size() <= SHOWN).then(|| literal(tensor));
    elements
        .flatten()
        .unwrap_or_else(|| Type::of(tensor).to_string())
}

/// How reports refer to a value: by its name, or else by its elements or its number.
pub fn label(graph: &Graph, value: ValueId) -> String {
    match (&graph[value].name[..], &graph[value].constant) {
        ("", Some(tensor)) => brief(tensor),
        ("", None) => format!("%{}", value.index()),
        (name, _) => name.to_owned(),
    }
}

/// Spells out the characters that would drive a terminal, or that XML forbids.
pub fn printable(text: &str) -> String {
    let shown = |c: char| match c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    text.chars().map(shown).collect()
}

/// A tensor's name, type and first elements, for people to read.
pub fn preview(label: &str, tensor: &Tensor) -> String {
    const SHOWN: usize = 64;
    let widened = || elements(&ops::cast(tensor, DType::F32).ok()?, SHOWN);
    let more = if tensor.size() > SHOWN { ", ..." } else { "" };
    let contents = match elements(tensor, SHOWN).or_else(widened).map(joined) {
        Some(element) if tensor.rank() == 0 => element,
        Some(elements) => format!("[{elements}{more}]"),
        None => hex(&tensor.bytes()[..tensor.bytes().len().min(SHOWN)]) + more,
    };
    format!("{}: {} = {contents}", name(label), Type::of(tensor))
}

pub fn hex(bytes: &[u8]) -> String {
    let mut digits = String::new();
    for byte in bytes {
        let _ = write!(digits, "{byte:02x}");
    }
    format!("hex(\"{digits}\")")
}

fn elements(tensor: &Tensor, most: usize) -> Option<Vec<String>> {
    let dtype = tensor.dtype();
    if dtype == DType::String {
        return Some(
            tensor
                .strings()
                .iter()
                .take(most)
                .map(|bytes| string(bytes))
                .collect(),
        );
    }
    let width = dtype.bits();
    let element = |index: usize| {
        let start = index * width;
        let bytes = &tensor.bytes()[start / 8..(start + width).div_ceil(8)];
        let bits = bytes
            .iter()
            .rfold(0, |high, &byte| high << 8 | u128::from(byte));
        element((bits >> (start % 8)) & (u128::MAX >> (128 - width)), dtype)
    };
    (0..tensor.size().min(most)).map(element).collect()
}

fn element(bits: u128, dtype: DType) -> Option<String> {
    let sign = 1 << (dtype.bits() - 1);
    let float = |text: String, plain_nan: u128| match text.as_str() {
        "NaN" if bits == plain_nan => Some("nan".into()),
        "NaN" if bits == plain_nan | sign => Some("-nan".into()),
        "NaN" => None,
        _ => Some(text),
    };
    match dtype {
        DType::Bool => (bits <= 1).then(|| (bits == 1).to_string()),
        DType::F64 => float(format!("{:?}", f64::from_bits(bits as u64)), 0x7ff8 << 48),
        DType::F32 => float(format!("{:?}", f32::from_bits(bits as u32)), 0x7fc0 << 16),
        DType::F16 => float(shortest(f16::from_bits(bits as u16), f16::from_f64), 0x7e00),
        DType::BF16 => float(
            shortest(bf16::from_bits(bits as u16), bf16::from_f64),
            0x7fc0,
        ),
        _ => match dtype.integer_range()? {
            (0, _) => Some(bits.to_string()),
            _ => Some(((bits ^ sign) as i128 - sign as i128).to_string()),
        },
    }
}

/// The fewest digits that round to a 16-bit float.
fn shortest<T: Into<f64> + Copy + PartialEq>(value: T, round: fn(f64) -> T) -> String {
    let exact: f64 = value.into();
    let mut tries = (0..5).filter_map(|digits| format!("{exact:.digits$e}").parse().ok());
    format!(
        "{:?}",
        tries.find(|&short| round(short) == value).unwrap_or(exact)
    )
}
