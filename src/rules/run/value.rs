//! The values of conditions, and arithmetic and comparison in which "not provable" is a value.

use std::cell::RefCell;
use std::fmt;
use std::ops::{Deref, Range};
use std::rc::Rc;
use std::sync::Arc;

use egg::Id;

use crate::egraph::Term;
use crate::error::Result;
use crate::ir::{DType, Dim, Tensor};
use crate::ops::{self, Fact, Known, Op};
use crate::rules::program::{Literal, Pick};
use crate::syntax::rules::Binary;

/// A constant with more elements than this does not read as a list.
pub const LONGEST_LIST: usize = 1 << 16;

#[derive(Clone, Debug)]
pub enum ExprValue {
    /// Not provable, out of range or ill-typed. Whatever depends on it is unknown too.
    Unknown,
    Absent,
    Bool(bool),
    Int(Dim),
    /// With the element type that it was read from, to which a literal is rounded in comparisons.
    Float(f64, Option<DType>),
    Text(Arc<str>),
    ElementType(DType),
    List(Items),
    Tensor(Term),
    /// A call over literals, whose element type its position will decide.
    Pending(Rc<Pending>),
    /// The slots of a call that its pattern does not mention, one bit for each that it does.
    Rest(Id, u64),
    /// The slots of a declared operator that `..name` stands for.
    Slots(Rc<[(String, Term)]>),
    /// The member that a family stands for.
    Op(Op),
}

/// A call whose slots hold values that may not be tensors yet.
#[derive(Debug)]
pub struct Pending {
    pub(super) call: ops::Call<ExprValue>,
    pub(super) pick: Pick,
    /// Whether a list among its arguments is written with a `0`.
    pub(super) spells_zero: bool,
    /// What it has come to for each element type, since a call may be read many times over.
    pub(super) built: RefCell<Vec<(Option<DType>, Result<Term>)>>,
}

/// The elements of a list. Taking a part of it copies nothing, which keeps wide operators linear.
#[derive(Clone, Debug)]
pub struct Items(Rc<[ExprValue]>, Range<u32>);

impl Items {
    pub fn part(&self, range: Range<usize>) -> Self {
        let start = self.1.start;
        Self(
            self.0.clone(),
            start + range.start as u32..start + range.end as u32,
        )
    }
}

impl Deref for Items {
    type Target = [ExprValue];

    fn deref(&self) -> &[ExprValue] {
        &self.0[self.1.start as usize..self.1.end as usize]
    }
}

impl FromIterator<ExprValue> for Items {
    fn from_iter<I: IntoIterator<Item = ExprValue>>(items: I) -> Self {
        let all: Rc<[ExprValue]> = items.into_iter().collect();
        let range = 0..all.len() as u32;
        Self(all, range)
    }
}

impl From<&Literal> for ExprValue {
    fn from(literal: &Literal) -> Self {
        match literal {
            Literal::Int(value) => Self::Int((*value).into()),
            Literal::Float(value) => Self::Float(*value, None),
            Literal::Bool(value) => Self::Bool(*value),
            Literal::Text(text) => Self::Text(text.clone()),
            Literal::ElementType(dtype) => Self::ElementType(*dtype),
        }
    }
}

impl From<Dim> for ExprValue {
    fn from(dim: Dim) -> Self {
        if dim.is_unknown() {
            Self::Unknown
        } else {
            Self::Int(dim)
        }
    }
}

impl From<usize> for ExprValue {
    fn from(count: usize) -> Self {
        Dim::from(count).into()
    }
}

impl From<bool> for ExprValue {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl<T: Into<Self>> From<Option<T>> for ExprValue {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unknown, Into::into)
    }
}

impl<T: Into<Self>> FromIterator<T> for ExprValue {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl ExprValue {
    /// The elements of a tensor as nested lists, if they are known.
    pub fn of_fact(fact: &Fact) -> Option<Self> {
        let items: Items = match &fact.value {
            Known::Constant(tensor) if tensor.size() <= LONGEST_LIST => elements(tensor)?,
            Known::Symbolic(dims) => dims.iter().cloned().map(Self::from).collect(),
            _ => return None,
        };
        match fact.ty.shape()? {
            [] => items.first().cloned(),
            [_, inner @ ..] if !items.is_empty() => {
                let nest = |items: Items, extent: &Dim| {
                    let width = extent.as_usize()?;
                    let row = |row: usize| Self::List(items.part(row * width..(row + 1) * width));
                    Some((0..items.len() / width).map(row).collect())
                };
                inner.iter().rev().try_fold(items, nest).map(Self::List)
            }
            _ => Some(Self::List(items)),
        }
    }

    /// Whether it is a tensor, or a list with one inside.
    pub fn holds_tensor(&self) -> bool {
        match self {
            Self::List(items) => items.iter().any(Self::holds_tensor),
            other => matches!(other, Self::Tensor(_) | Self::Pending(_)),
        }
    }

    /// How many values it is made of, itself included. Counting stops once it has reached `most`.
    pub fn count_up_to(&self, most: usize) -> usize {
        let mut count = 1;
        for item in self.list().unwrap_or_default() {
            if count >= most {
                break;
            }
            count += item.count_up_to(most - count);
        }
        count
    }

    pub fn list(&self) -> Option<&[Self]> {
        match self {
            Self::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn integer(&self) -> Option<i64> {
        self.dim()?.as_i64()
    }

    /// An integer. Booleans and element types count as ONNX's attributes store them.
    pub fn dim(&self) -> Option<Dim> {
        match self {
            Self::Int(dim) => Some(dim.clone()),
            Self::Bool(flag) => Some(i64::from(*flag).into()),
            Self::ElementType(dtype) => Some(dtype.code().into()),
            _ => None,
        }
    }

    pub fn float(&self) -> Option<f64> {
        match self {
            Self::Float(value, _) => Some(*value),
            other => other.integer().map(|value| value as f64),
        }
    }

    /// Whether it holds. A list does if all its elements do.
    pub fn truth(&self) -> Option<bool> {
        match self {
            Self::Bool(flag) => Some(*flag),
            Self::List(items) => all(items.iter().map(Self::truth)),
            _ => None,
        }
    }

    /// The elements of nested lists, or the value itself.
    pub fn flattened(&self) -> Vec<&Self> {
        match self {
            Self::List(items) if items.iter().all(|item| item.list().is_none()) => {
                items.iter().collect()
            }
            Self::List(items) => items.iter().flat_map(Self::flattened).collect(),
            other => vec![other],
        }
    }

    pub fn map(&self, change: &dyn Fn(&Self) -> Self) -> Self {
        match self {
            Self::List(items) => items.iter().map(|item| item.map(change)).collect(),
            other => change(other),
        }
    }

    /// Lists compare whole. A tensor's elements equal a number if all do, and differ if none does.
    pub fn equals(&self, other: &Self) -> Option<bool> {
        match (self, other) {
            (Self::List(a), Self::List(b)) if a.len() != b.len() => Some(false),
            (Self::List(a), Self::List(b)) => all(a.iter().zip(b.iter()).map(|(a, b)| a.equals(b))),
            (Self::List(items), one) | (one, Self::List(items)) => {
                let first = items.first().map_or(Some(true), |item| item.equals(one));
                first.filter(|_| items.iter().all(|item| item.equals(one) == first))
            }
            (Self::Text(a), Self::Text(b)) => Some(a == b),
            (Self::Int(a), Self::Int(b)) => a.equals(b),
            (Self::Absent, Self::Absent) => Some(true),
            (Self::Op(a), Self::Op(b)) => Some(a == b),
            (Self::Float(..), _) | (_, Self::Float(..)) => self.floats(other).map(|(a, b)| a == b),
            _ => self.dim()?.equals(&other.dim()?),
        }
    }

    pub fn at_most(&self, other: &Self) -> Option<bool> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.at_most(b),
            _ => self
                .floats(other)
                .and_then(|(a, b)| a.partial_cmp(&b))
                .map(|order| order.is_le()),
        }
    }

    /// The two as floats, with a literal rounded to the type of the other.
    fn floats(&self, other: &Self) -> Option<(f64, f64)> {
        let rounded = |value: &Self, like: &Self| match (value, like) {
            (Self::Float(_, Some(_)), _) | (_, Self::Float(_, Some(DType::F64))) => value.float(),
            (_, Self::Float(_, Some(DType::F32))) => Some(f64::from(value.float()? as f32)),
            (_, Self::Float(_, Some(dtype))) => {
                Tensor::from_numbers(*dtype, &[], &[value.float()?])
                    .ok()?
                    .to_f64s()
                    .ok()?
                    .pop()
            }
            _ => value.float(),
        };
        rounded(self, other).zip(rounded(other, self))
    }

    /// Arithmetic, ordering and logic, element by element.
    pub fn combine(&self, sign: Binary, other: &Self) -> Self {
        match (self, other) {
            (Self::List(a), Self::List(b)) if a.len() != b.len() => Self::Unknown,
            (Self::List(a), Self::List(b)) => a
                .iter()
                .zip(b.iter())
                .map(|(a, b)| a.combine(sign, b))
                .collect(),
            (Self::List(items), _) => items.iter().map(|item| item.combine(sign, other)).collect(),
            (_, Self::List(items)) => items.iter().map(|item| self.combine(sign, item)).collect(),
            _ => match sign {
                Binary::And => all([self.truth(), other.truth()]).into(),
                Binary::Or => any([self.truth(), other.truth()]).into(),
                Binary::AtMost => self.at_most(other).into(),
                Binary::AtLeast => other.at_most(self).into(),
                Binary::Less => other.at_most(self).map(|holds| !holds).into(),
                Binary::Greater => self.at_most(other).map(|holds| !holds).into(),
                _ => self.arithmetic(sign, other).into(),
            },
        }
    }

    fn arithmetic(&self, sign: Binary, other: &Self) -> Option<Self> {
        if let Some((a, b)) = self.dim().zip(other.dim()) {
            return Some(Self::from(match sign {
                Binary::Add => &a + &b,
                Binary::Subtract => &a - &b,
                Binary::Multiply => &a * &b,
                Binary::Divide => a.div_floor(&b),
                _ => a.rem_floor(&b),
            }));
        }
        let (a, b) = (self.float()?, other.float()?);
        let result = match sign {
            Binary::Add => a + b,
            Binary::Subtract => a - b,
            Binary::Multiply => a * b,
            Binary::Divide => a / b,
            _ => a - (a / b).floor() * b,
        };
        let has_overflowed =
            result.is_nan() || result.is_infinite() && a.is_finite() && b.is_finite();
        (!has_overflowed).then_some(Self::Float(result, None))
    }
}

fn elements(tensor: &Tensor) -> Option<Items> {
    let dtype = tensor.dtype();
    let integer = |value: i64| match dtype {
        DType::Bool => ExprValue::Bool(value != 0),
        DType::U64 if value < 0 => ExprValue::Unknown,
        _ => ExprValue::Int(value.into()),
    };
    Some(match dtype {
        DType::String => tensor
            .strings()
            .iter()
            .map(|text| ExprValue::Text(String::from_utf8_lossy(text).into()))
            .collect(),
        _ if dtype.is_float() => tensor
            .to_f64s()
            .ok()?
            .into_iter()
            .map(|value| ExprValue::Float(value, Some(dtype)))
            .collect(),
        _ => tensor.to_i64s().ok()?.into_iter().map(integer).collect(),
    })
}

/// False if any is false, even beside unknowns.
pub fn all(truths: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let mut result = Some(true);
    for truth in truths {
        match truth {
            Some(false) => return Some(false),
            Some(true) => {}
            None => result = None,
        }
    }
    result
}

pub fn any(truths: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    all(truths.into_iter().map(|truth| truth.map(|holds| !holds))).map(|none| !none)
}

impl fmt::Display for ExprValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        match self {
            Self::Unknown => f.write_str("unknown"),
            Self::Absent => f.write_str("absent"),
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::Int(dim) => write!(f, "{dim}"),
            Self::Float(value, Some(DType::F64) | None) => write!(f, "{value:?}"),
            Self::Float(value, _) => write!(f, "{:?}", *value as f32),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::ElementType(dtype) => write!(f, "{dtype}"),
            Self::List(items) => {
                let shown: Vec<_> = items.iter().take(SHOWN).map(Self::to_string).collect();
                write!(
                    f,
                    "[{}{}]",
                    shown.join(", "),
                    if items.len() > SHOWN { ", …" } else { "" }
                )
            }
            Self::Tensor(_) | Self::Pending(_) => f.write_str("a tensor"),
            Self::Rest(..) | Self::Slots(_) => f.write_str("slots"),
            Self::Op(op) => write!(f, "{op}"),
        }
    }
}
