//! Numbers, strings and lists of them, which become tensors once their element type is known.

use half::{bf16, f16};

use crate::error::{Error, Result, Source, bail, ensure};
use crate::ir::{DType, HIGHEST_RANK, Tensor};
use crate::ops::{self, Op};
use crate::syntax::graph::{Expr, Form, Number};

pub struct Literal<'e> {
    pub shape: Vec<usize>,
    elements: Vec<&'e Expr<'e>>,
}

impl<'e> Literal<'e> {
    pub fn new(expr: &'e Expr<'e>, source: &Source) -> Result<Self> {
        let (mut shape, mut elements) = (Vec::new(), vec![expr]);
        while let Some(Form::List(first)) = elements.first().map(|element| &element.form) {
            shape.push(first.len());
            let mut inner = Vec::new();
            for row in elements {
                match &row.form {
                    Form::List(items) if items.len() == first.len() => inner.extend(items),
                    _ => {
                        let message = format!("expected a list of {}, like the first", first.len());
                        return Err(source.error(&row.span, message));
                    }
                }
            }
            elements = inner;
        }
        if shape.len() > HIGHEST_RANK {
            let message = format!("rank {} is over the limit of {HIGHEST_RANK}", shape.len());
            return Err(source.error(&expr.span, message));
        }
        let is_element =
            |form: &Form| matches!(form, Form::Number(_) | Form::Bool(_) | Form::String(_));
        match elements.iter().find(|element| !is_element(&element.form)) {
            Some(other) => {
                Err(source.error(&other.span, "expected a number, a boolean or a string"))
            }
            None => Ok(Self { shape, elements }),
        }
    }

    /// The element type where nothing else decides it.
    pub fn own_dtype(&self) -> DType {
        let of = |element: &&Expr| match element.form {
            Form::String(_) => DType::String,
            Form::Bool(_) => DType::Bool,
            Form::Number(number) if number.digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                DType::I64
            }
            _ => DType::F32,
        };
        let mut dtypes = self.elements.iter().map(of);
        dtypes
            .find(|&dtype| dtype != DType::I64)
            .unwrap_or(DType::I64)
    }

    pub fn tensor(&self, dtype: DType, source: &Source) -> Result<Tensor> {
        if dtype == DType::String {
            let string = |element: &&Expr| match &element.form {
                Form::String(bytes) => Ok(bytes.clone().into()),
                _ => Err(source.error(&element.span, "expected a string")),
            };
            let strings = self.elements.iter().map(string);
            return Tensor::from_strings(&self.shape, strings.collect::<Result<_>>()?);
        }
        let is_native = matches!(dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64);
        if dtype.is_float() && !is_native && !self.elements.is_empty() {
            return ops::cast(&self.tensor(DType::F32, source)?, dtype);
        }
        let (mut bytes, mut pending, mut count) = (Vec::new(), 0u128, 0);
        for element in &self.elements {
            let bits =
                bits(&element.form, dtype).map_err(|error| error.at(source, &element.span))?;
            pending |= (u128::from(bits) & ((1 << dtype.bits()) - 1)) << count;
            count += dtype.bits();
            while count >= 8 {
                bytes.push(pending as u8);
                (pending, count) = (pending >> 8, count - 8);
            }
        }
        bytes.extend((count > 0).then_some(pending as u8));
        Tensor::from_bytes(dtype, &self.shape, bytes.into())
    }
}

/// The element type that its position asks of a literal operand whose own type is `own`.
/// `operands` has the element types of those that are not literals.
pub fn dtype_at(op: &Op, operands: &[Option<DType>], position: usize, own: DType) -> DType {
    let signature = op.signature();
    let last = signature.operand_count().saturating_sub(1);
    let dtype_of = |slot: usize| {
        let members = if slot == last {
            operands.get(slot..)
        } else {
            operands.get(slot..=slot)
        };
        members
            .filter(|_| slot <= last)?
            .iter()
            .find_map(|&dtype| dtype)
    };
    let is_declared = op.meaning().is_some();
    let like_first =
        || dtype_of(0).filter(|first| is_declared && first.is_float() && own.is_float());
    let required = signature.literal_dtype(position.min(last), dtype_of);
    required.or_else(like_first).unwrap_or(own)
}

fn bits(form: &Form, dtype: DType) -> Result<u64> {
    match (form, dtype) {
        (Form::Bool(value), _) if dtype == DType::Bool || dtype.is_integer() => Ok((*value).into()),
        (_, DType::C64 | DType::C128) => bail!("complex numbers are written with `hex(..)`"),
        (Form::Number(number), _) if dtype.is_float() => float_bits(*number, dtype),
        (Form::Number(number), _) => integer_bits(*number, dtype),
        _ => bail!("expected a value of type {dtype}"),
    }
}

fn float_bits(Number { negative, digits }: Number, dtype: DType) -> Result<u64> {
    let invalid = |_| Error::new("this is not a number");
    let wide: f64 = digits.parse().map_err(invalid)?;
    let narrow: f32 = digits.parse().map_err(invalid)?;
    let (bits, is_infinite) = match dtype {
        DType::F16 => (
            f16::from_f64(wide).to_bits().into(),
            f16::from_f64(wide).is_infinite(),
        ),
        DType::BF16 => (
            bf16::from_f64(wide).to_bits().into(),
            bf16::from_f64(wide).is_infinite(),
        ),
        DType::F32 => (narrow.to_bits().into(), narrow.is_infinite()),
        _ => (wide.to_bits(), wide.is_infinite()),
    };
    ensure!(
        !is_infinite || digits == "inf",
        "this number is too large for {dtype}"
    );
    Ok(bits | u64::from(negative) << (dtype.bits() - 1))
}

fn integer_bits(Number { negative, digits }: Number, dtype: DType) -> Result<u64> {
    let whole = digits
        .parse::<f64>()
        .ok()
        .filter(|number| number.fract() == 0.0);
    let Some(magnitude) = digits.parse().ok().or(whole.map(|number| number as i128)) else {
        bail!("expected a value of type {dtype}, found a fraction");
    };
    let value = if negative { -magnitude } else { magnitude };
    let (least, greatest) = dtype.integer_range().unwrap_or((0, 1));
    ensure!(
        (least..=greatest).contains(&value),
        "this number does not fit in {dtype}"
    );
    Ok(value as u64)
}

pub fn from_hex(digits: &[u8]) -> Result<Vec<u8>> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(pair[0])? * 16 + digit(*pair.get(1)?)?) as u8);
    let bytes: Option<_> = digits.chunks(2).map(byte).collect();
    bytes.ok_or_else(|| Error::new("expected pairs of hexadecimal digits"))
}
