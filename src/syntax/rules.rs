//! The syntax tree of a rule file.
//!
//! Patterns, conditions and right sides share one expression grammar, because either side of
//! `<=>` is both a pattern and a right side. The rule compiler tells them apart.

use lalrpop_util::lalrpop_mod;

use super::lexer::{self, DEEPEST_NESTING};
use super::pieces::LINE_WORDS;
use super::worth;
use crate::error::{Result, Source, Span};
use crate::ir::{DType, OpName};

lalrpop_mod!(
    #[allow(clippy::all)]
    grammar,
    "/rules.rs"
);

/// The items in one part of a file.
pub fn parse(source: &Source, part: Span) -> Result<Vec<Item>> {
    grammar::FileParser::new()
        .parse(source, worth::marked(lexer::tokens(source, part)))
        .map_err(|error| lexer::syntax_error(source, error))
}

/// The `///` lines just above `offset`, joined.
pub fn documentation(source: &Source, offset: usize) -> String {
    let before = source.text()[..offset].trim_end_matches([' ', '\t']);
    let above = before
        .lines()
        .rev()
        .map_while(|line| line.trim().strip_prefix("///"));
    let mut lines: Vec<_> = above.map(str::trim).collect();
    lines.reverse();
    lines.join(" ")
}

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

/// An operator, family or named pattern, with its domain if it has one.
#[derive(Clone, Debug)]
pub struct Path {
    pub op: OpName,
    pub span: Span,
}

#[derive(Debug)]
pub enum Item {
    /// `use std;` or `use std.pooling;`
    UseBuiltIn(Name),
    UseFile(Name),
    Family(Family),
    Pattern(NamedPattern),
    Function(Function),
    Operator(Operator),
    Rule(RuleItem),
    Target(Target),
}

#[derive(Debug)]
pub struct Family {
    pub name: Path,
    pub members: Vec<Path>,
    /// Whether each use in a rule may be another member.
    pub is_free: bool,
}

#[derive(Debug)]
pub struct NamedPattern {
    pub name: Path,
    pub parameters: Vec<Name>,
    pub body: Expr,
    pub clauses: Vec<Clause>,
}

/// `let name(parameters) = body;`
#[derive(Debug)]
pub struct Function {
    pub name: Name,
    pub parameters: Vec<Name>,
    pub body: Expr,
}

#[derive(Debug)]
pub struct Operator {
    pub span: Span,
    pub is_extern: bool,
    pub name: Path,
    pub parameters: Vec<Parameter>,
    /// Of its domain.
    pub version: Option<i64>,
    pub meaning: Meaning,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: Name,
    pub kind: ParameterKind,
}

#[derive(Debug)]
pub enum ParameterKind {
    Required,
    Optional,
    Variadic,
    /// `..name`: the remaining slots of the operator that the body passes them to.
    Rest,
    /// `name: kind = default`
    Attribute(Name, Option<Expr>),
}

#[derive(Debug)]
pub enum Meaning {
    Body(Vec<Expr>, Vec<Clause>),
    /// The element type and shape of each result.
    Types(Vec<(Expr, Expr)>),
}

#[derive(Debug)]
pub struct RuleItem {
    pub span: Span,
    pub name: Name,
    pub approx: bool,
    /// The number in `approx(2e-3)`.
    pub tolerance: Option<f64>,
    pub mode: Mode,
    pub left: Vec<Expr>,
    pub both_ways: bool,
    pub right: Vec<Expr>,
    pub clauses: Vec<Clause>,
}

/// Where a rule applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Plain,
    /// What it matches may not remain.
    Always,
    /// Only at a call that the target lacks or lowers.
    Lowering,
}

#[derive(Clone, Debug)]
pub enum Clause {
    /// A condition, or `value: shape`.
    Holds(Expr),
    Worth(Expr),
    Let(Name, Expr),
    /// `let [a, b] = list`
    Unpack(Expr, Expr),
    Some(Name, Expr),
    OrderBy(Expr),
}

#[derive(Debug)]
pub struct Target {
    pub span: Span,
    pub name: Name,
    pub extends: Option<Name>,
    pub lines: Vec<TargetLine>,
}

#[derive(Debug)]
pub enum TargetLine {
    Has(Vec<Path>),
    Only(Vec<Path>),
    /// Operators by name, or patterns.
    Lacks(Stance, Vec<Expr>, Vec<Clause>),
    Cost(Expr, Expr, Vec<Clause>),
    Calls(Stance, Topic, Calls),
    /// A `lowers` line that names its rules.
    LowersBy(Calls, Vec<Name>),
    Layout(Vec<Path>, Vec<Layout>),
}

/// A line that starts with `not` takes back what earlier ones say of the calls that it matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stance {
    States,
    Withdraws,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Avoids,
    Fuses,
    Keeps,
    Lowers,
}

/// `Pattern where …`
#[derive(Debug)]
pub struct Calls {
    pub pattern: Expr,
    pub clauses: Vec<Clause>,
}

/// `NCHW(H = aligned(16))`
#[derive(Debug)]
pub struct Layout {
    pub order: Name,
    pub strides: Vec<Stride>,
}

#[derive(Debug)]
pub struct Stride {
    pub dimension: Option<Name>,
    pub kind: Name,
    pub bytes: Option<Name>,
}

/// Refuses a line of a target that starts with any other name than `layout`.
fn expect_layout(source: &Source, Name { text, span }: &Name) -> Result<()> {
    if text == "layout" {
        return Ok(());
    }
    let words = [LINE_WORDS, &["not"]].concat();
    let error = source.error(span, format!("unexpected `{text}`"));
    let error = error.with_help(format!(
        "a line of a target starts with one of {}",
        words.join(", ")
    ));
    Err(error.suggesting(text, words))
}

/// The number in `opset 2`.
fn version(source: &Source, word: &Name, digits: &Name) -> Result<i64> {
    if word.text != "opset" {
        let error = source.error(&word.span, format!("unexpected `{}`", word.text));
        return Err(error.with_help("the version of the operator's domain is written `opset 1`"));
    }
    let number = digits.text.parse().ok().filter(|&number| number > 0);
    number.ok_or_else(|| source.error(&digits.span, "a version is a positive 64-bit integer"))
}

fn tolerance(source: &Source, written: &Expr) -> Result<f64> {
    match *written.form {
        Form::Float(share) if share > 0.0 && share < 1.0 => Ok(share),
        _ => {
            let error = source.error(&written.span, "a tolerance is a number between 0 and 1");
            Err(error.with_help("it is a share of the largest element, as in `approx(2e-3) rule`"))
        }
    }
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub form: Box<Form>,
    pub span: Span,
    depth: usize,
}

#[derive(Clone, Debug)]
pub enum Form {
    Int(i64),
    Float(f64),
    Bool(bool),
    Text(String),
    ElementType(DType),
    Wildcard,
    Variable(String),
    /// `xs[]`
    Member(String),
    List(Vec<Expr>),
    /// `[item for name in list if filter]`
    Comprehension {
        item: Expr,
        name: Name,
        list: Expr,
        filter: Option<Expr>,
    },
    Function(Name, Vec<Argument>),
    Operator(Path, Vec<Argument>),
    /// An operator without brackets, as only `lacks` takes it.
    Name(Path),
    /// `name @ pattern`
    Bind(Expr, Expr),
    /// `e: f32[n, c]`
    Typed(Expr, TypePattern),
    /// `e?`
    Optional(Expr),
    /// `e...`
    Spread(Expr),
    /// `~e`
    Near(Expr),
    /// `a | b`
    Either(Expr, Expr),
    Index(Expr, Expr),
    Slice(Expr, Option<Expr>, Option<Expr>),
    Not(Expr),
    Negate(Expr),
    Binary(Binary, Expr, Expr),
    /// `then if condition else otherwise`
    Choice {
        then: Expr,
        condition: Expr,
        otherwise: Expr,
    },
}

/// `f32[front..., k]`
#[derive(Clone, Debug)]
pub struct TypePattern {
    pub dtype: Option<Expr>,
    pub extents: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub enum Argument {
    Positional(Expr),
    Named(Name, Expr),
    /// `..` or `..name`
    Rest(Option<Name>, Span),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Join,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    And,
    Or,
    Fallback,
}

impl Expr {
    pub fn new(source: &Source, span: Span, form: Form) -> Result<Self> {
        let depth = 1 + form
            .parts()
            .iter()
            .map(|part| part.depth)
            .max()
            .unwrap_or(0);
        if depth > DEEPEST_NESTING {
            return Err(source.error(
                &span,
                format!("this expression nests more than {DEEPEST_NESTING} deep"),
            ));
        }
        Ok(Self {
            form: Box::new(form),
            span,
            depth,
        })
    }

    /// Whether `xs[]` occurs here, outside any `...` that would consume it.
    pub fn has_members(&self) -> bool {
        match &*self.form {
            Form::Member(_) => true,
            Form::Spread(_) => false,
            form => form.parts().into_iter().any(Self::has_members),
        }
    }
}

impl Form {
    /// The expressions directly inside this one.
    pub fn parts(&self) -> Vec<&Expr> {
        match self {
            Self::Int(_)
            | Self::Float(_)
            | Self::Bool(_)
            | Self::Text(_)
            | Self::ElementType(_) => vec![],
            Self::Wildcard | Self::Variable(_) | Self::Member(_) | Self::Name(_) => vec![],
            Self::List(items) => items.iter().collect(),
            Self::Comprehension {
                item, list, filter, ..
            } => [item, list].into_iter().chain(filter).collect(),
            Self::Function(_, arguments) | Self::Operator(_, arguments) => {
                arguments.iter().filter_map(Argument::value).collect()
            }
            Self::Optional(a)
            | Self::Spread(a)
            | Self::Near(a)
            | Self::Not(a)
            | Self::Negate(a) => vec![a],
            Self::Bind(a, b) | Self::Either(a, b) | Self::Index(a, b) | Self::Binary(_, a, b) => {
                vec![a, b]
            }
            Self::Typed(inner, TypePattern { dtype, extents }) => {
                [inner].into_iter().chain(dtype).chain(extents).collect()
            }
            Self::Slice(list, from, to) => [list].into_iter().chain(from).chain(to).collect(),
            Self::Choice {
                then,
                condition,
                otherwise,
            } => vec![then, condition, otherwise],
        }
    }
}

impl Clause {
    pub fn expr(&self) -> &Expr {
        let (Self::Holds(expr)
        | Self::Worth(expr)
        | Self::Let(_, expr)
        | Self::Unpack(_, expr)
        | Self::Some(_, expr)
        | Self::OrderBy(expr)) = self;
        expr
    }
}

impl Argument {
    pub fn value(&self) -> Option<&Expr> {
        match self {
            Self::Positional(value) | Self::Named(_, value) => Some(value),
            Self::Rest(..) => None,
        }
    }
}
