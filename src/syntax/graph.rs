//! The syntax tree of graph text.

use std::borrow::Cow;
use std::sync::Arc;

use super::lexer::{syntax_error, tokens, unescape};
use crate::error::{Result, Source, Span};
use crate::ir::{DType, Dim, HIGHEST_RANK, OpName, Type};

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all, clippy::pedantic)]
    grammar,
    "/graph.rs"
);

pub fn parse(source: &Source) -> Result<Vec<Item<'_>>> {
    let parsed = grammar::FileParser::new().parse(source, tokens(source, 0..source.text().len()));
    parsed.map_err(|error| syntax_error(source, error))
}

pub type Spanned<T> = (T, Span);

pub enum Item<'s> {
    Target(Name<'s>),
    Weights(Name<'s>),
    Opset(Opset),
    /// With the span of its keyword.
    Graph(Span, Option<Name<'s>>, Block<'s>),
    Function(Callee<'s>, Block<'s>),
}

pub struct Opset {
    pub domain: String,
    pub version: i64,
    pub span: Span,
}

pub struct Block<'s> {
    pub parameters: Vec<Parameter<'s>>,
    pub outputs: Vec<Binding<'s>>,
    pub statements: Vec<Statement<'s>>,
}

/// Each may have a default.
pub enum Parameter<'s> {
    Input(Binding<'s>, Option<Expr<'s>>),
    Attribute(Name<'s>, Option<Expr<'s>>),
}

pub struct Binding<'s> {
    pub name: Name<'s>,
    pub ty: Option<Spanned<Type>>,
    /// The settings in braces after an input or an output.
    pub storage: Vec<Argument<'s>>,
}

pub enum Statement<'s> {
    Opset(Opset),
    Constant(Binding<'s>, Expr<'s>),
    /// `None` is a result that is left out.
    Node(Vec<Option<Binding<'s>>>, Call<'s>),
}

pub struct Call<'s> {
    pub callee: Callee<'s>,
    pub arguments: Vec<Argument<'s>>,
}

pub struct Callee<'s> {
    pub domain: String,
    pub name: Name<'s>,
    pub overload: Option<Name<'s>>,
    pub span: Span,
}

pub struct Argument<'s> {
    pub name: Option<Name<'s>>,
    pub value: Expr<'s>,
}

pub struct Expr<'s> {
    pub form: Form<'s>,
    pub span: Span,
}

pub enum Form<'s> {
    Omitted,
    Name(Name<'s>),
    Number(Number<'s>),
    Bool(bool),
    String(Vec<u8>),
    List(Vec<Expr<'s>>),
    Type(Type),
    Call(Box<Call<'s>>),
    Graph(Box<Block<'s>>),
    /// A function's attribute, and its kind if that is given.
    Reference(Box<(Name<'s>, Option<Name<'s>>)>),
}

/// Left as digits until its type is known, so that it is rounded only once.
#[derive(Clone, Copy)]
pub struct Number<'s> {
    pub negative: bool,
    pub digits: &'s str,
}

pub struct Name<'s> {
    pub text: Cow<'s, str>,
    pub span: Span,
    pub is_quoted: bool,
}

impl<'s> Name<'s> {
    pub fn plain((text, span): Spanned<&'s str>) -> Self {
        Self {
            text: text.into(),
            span,
            is_quoted: false,
        }
    }

    pub fn unescaped((text, span): Spanned<&str>) -> Self {
        Self {
            text: string(text).into(),
            span,
            is_quoted: true,
        }
    }
}

impl Callee<'_> {
    pub fn op(&self) -> OpName {
        let domain = if self.domain == "ai.onnx" {
            ""
        } else {
            &self.domain
        };
        OpName {
            overload: self.overload.as_ref().map(|name| (*name.text).into()),
            ..OpName::new(domain, &self.name.text)
        }
    }
}

impl<'s> Expr<'s> {
    /// The name and arguments of a call such as `stored("w")`, which writes a value. An operator
    /// starts in upper case, has a domain or is quoted.
    pub fn as_builtin(&self) -> Option<(&str, Vec<&Self>)> {
        let Form::Call(call) = &self.form else {
            return None;
        };
        let Callee { domain, name, .. } = &call.callee;
        let positional = call
            .arguments
            .iter()
            .all(|argument| argument.name.is_none());
        let known = [
            "stored", "hex", "tensor", "float", "floats", "strings", "encoded",
        ];
        let values = call.arguments.iter().map(|argument| &argument.value);
        (domain.is_empty() && !name.is_quoted && positional && known.contains(&&*name.text))
            .then(|| (&*name.text, values.collect()))
    }
}

fn string(escaped: &str) -> String {
    String::from_utf8_lossy(&unescape(escaped)).into_owned()
}

pub fn integer(source: &Source, (digits, span): &Spanned<&str>) -> Result<i64> {
    digits
        .parse()
        .map_err(|_| source.error(span, "this number is too large"))
}

pub fn tensor(source: &Source, dtype: DType, (dims, span): Spanned<Vec<Dim>>) -> Result<Type> {
    if dims.len() > HIGHEST_RANK {
        let message = format!("rank {} is over the limit of {HIGHEST_RANK}", dims.len());
        return Err(source.error(&span, message));
    }
    if dims.iter().any(|dim| matches!(dim.as_i64(), Some(..0))) {
        let error = source.error(&span, "an extent cannot be negative");
        return Err(error.with_help("write `?` or a name for one that is not fixed"));
    }
    Ok(Type::tensor(dtype, dims))
}

pub fn container(source: &Source, name: &Name, items: &[Type]) -> Result<Type> {
    Ok(match (&*name.text, items) {
        ("sequence", [item]) => Type::Sequence(Arc::new(item.clone())),
        ("optional", [item]) => Type::Optional(Arc::new(item.clone())),
        ("sparse", [Type::Tensor(dtype, shape)]) => Type::Sparse(*dtype, shape.clone()),
        ("map", [Type::Tensor(key, _), item]) => Type::Map(*key, Arc::new(item.clone())),
        _ => return Err(unknown_type(source, name)),
    })
}

pub fn opaque(source: &Source, name: &Name, domain: &str, item: &str) -> Result<Type> {
    match &*name.text {
        "opaque" => Ok(Type::Opaque(Arc::new((string(domain), string(item))))),
        _ => Err(unknown_type(source, name)),
    }
}

pub fn unknown_type(source: &Source, name: &Name) -> crate::error::Error {
    let numpy = name
        .text
        .replace("float", "f")
        .replace("uint", "u")
        .replace("int", "i");
    let help =
        "types look like `f32[n, 3]`, `sequence(i64[..])`, `optional(f32[2])` and `map(i64, f32)`";
    let error = source.error(&name.span, format!("this is not a type: `{}`", name.text));
    error
        .with_help(help)
        .suggesting(&numpy, DType::ALL.iter().map(|dtype| dtype.name()))
}
