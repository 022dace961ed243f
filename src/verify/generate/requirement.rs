//! What an operator asks of an operand, and tensors that answer it.

use super::extremes::Extremes;
use super::{Chooser, Edges};
use crate::error::Result;
use crate::ir::{DType, Tensor};
use crate::ops;

/// A fresh variable gets exactly this. A nested operator aims at it.
#[derive(Clone, Debug)]
pub struct Requirement {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// Whether another shape would not fit the operands that exist already.
    pub is_firm: bool,
    /// Whether such an operand is usually a constant.
    pub is_weight: bool,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Any,
    Positive,
    /// Integers between these two, both included.
    Between(i64, i64),
    Exactly(Tensor),
}

impl Requirement {
    /// Data, for which the shape is only a suggestion.
    pub fn loose(dtype: DType, shape: Vec<usize>) -> Self {
        Self {
            dtype,
            shape,
            is_firm: false,
            is_weight: false,
            content: Content::Any,
        }
    }

    pub fn firm(dtype: DType, shape: Vec<usize>) -> Self {
        Self {
            is_firm: true,
            ..Self::loose(dtype, shape)
        }
    }

    pub fn weight(dtype: DType, shape: Vec<usize>) -> Self {
        Self {
            is_weight: true,
            ..Self::firm(dtype, shape)
        }
    }

    pub fn exactly(value: Tensor) -> Self {
        Self::weight(value.dtype(), value.shape().to_vec()).holding(Content::Exactly(value))
    }

    pub fn holding(self, content: Content) -> Self {
        Self { content, ..self }
    }

    /// The same in another shape, which exact contents do not survive.
    pub fn shaped(&self, shape: Vec<usize>) -> Self {
        let content = match &self.content {
            Content::Exactly(_) if shape != self.shape => Content::Any,
            content => content.clone(),
        };
        Self {
            shape,
            content,
            ..self.clone()
        }
    }

    /// A value from a rule, in the type asked for. A single number fills the shape if `fills`.
    pub fn fitted(&self, value: &Tensor, fills: bool) -> Result<Tensor> {
        if value.dtype() == DType::String {
            return Ok(value.clone());
        }
        let shape = if fills && value.rank() == 0 {
            &self.shape[..]
        } else {
            value.shape()
        };
        let size = ops::checked_size(shape)?;
        if value.dtype().is_float() {
            let numbers: Vec<_> = value.to_f64s()?.into_iter().cycle().take(size).collect();
            return ops::cast(&Tensor::new(shape, numbers)?, self.dtype);
        }
        let numbers: Vec<_> = value.to_i64s()?.into_iter().cycle().take(size).collect();
        ops::cast(&Tensor::new(shape, numbers)?, self.dtype)
    }

    /// Contents from the whole range of the type, as far as the operator leaves them free.
    pub fn extreme_tensor(
        &self,
        chooser: &mut Chooser,
        edges: &Edges,
        scale: u64,
    ) -> Result<Tensor> {
        let (extremes, size) = (
            Extremes::new(chooser, edges, scale),
            ops::checked_size(&self.shape)?,
        );
        match (&self.content, self.dtype.integer_range()) {
            (Content::Any | Content::Positive, None) if self.dtype.is_float() => {
                let mut numbers = extremes.floats(self.dtype, size);
                if matches!(self.content, Content::Positive) {
                    let least = half::f16::MIN_POSITIVE_SUBNORMAL.into();
                    numbers
                        .iter_mut()
                        .for_each(|own| *own = own.abs().max(least));
                }
                ops::cast(&Tensor::new(&self.shape, numbers)?, self.dtype)
            }
            (Content::Any, Some(range)) => {
                // The cast wraps back what is too large for an `i64`.
                let numbers = extremes.integers(range, size).into_iter();
                let numbers: Vec<_> = numbers.map(|number| number as i64).collect();
                ops::cast(&Tensor::new(&self.shape, numbers)?, self.dtype)
            }
            _ => self.tensor(chooser),
        }
    }

    /// Random contents of an ordinary size.
    pub fn tensor(&self, chooser: &mut Chooser) -> Result<Tensor> {
        let (style, seed) = (chooser.pick(STYLES), chooser.below(64));
        // The place keeps two tensors that have the simplest seed from being equal.
        let mut random = fastrand::Rng::with_seed(chooser.here() ^ seed as u64);
        let size = ops::checked_size(&self.shape)?;
        let filling = FILLINGS[seed % FILLINGS.len()];
        if let Content::Exactly(value) = &self.content {
            return self.fitted(value, true);
        }
        if self.dtype.is_float() && !matches!(self.content, Content::Between(..)) {
            let draw = |at| match (&self.content, style.float(&mut random, filling, at, size)) {
                (Content::Positive, number) => number.abs().max(0.25),
                (_, number) => number,
            };
            let numbers: Vec<_> = (0..size).map(draw).collect();
            return ops::cast(&Tensor::new(&self.shape, numbers)?, self.dtype);
        }
        let (least, greatest) = self.dtype.integer_range().unwrap_or((0, 1));
        let (least, greatest) = (least as i64, greatest.min(i64::MAX.into()) as i64);
        let (low, high) = match (&self.content, style) {
            (&Content::Between(low, high), _) => (low, high),
            (Content::Positive, _) => (1, 4),
            (_, Style::Whole | Style::Halves | Style::Narrow) => (-3, 3),
            (_, Style::Wide | Style::Ramp) => (-128, 255),
            (_, Style::Positive) => (1, 9),
            (_, Style::Negative) => (-9, -1),
            (_, Style::Filled) => (filling as i64, filling as i64),
        };
        let range = low.clamp(least, greatest)..=high.max(low).clamp(least, greatest);
        let numbers: Vec<_> = (0..size).map(|_| random.i64(range.clone())).collect();
        ops::cast(&Tensor::new(&self.shape, numbers)?, self.dtype)
    }
}

#[derive(Clone, Copy)]
enum Style {
    /// Small whole numbers, with zeros and ties among them.
    Whole,
    /// Evenly rising or falling, so that the extremes lie at the ends.
    Ramp,
    Halves,
    Narrow,
    Wide,
    Positive,
    Negative,
    Filled,
}

const STYLES: &[Style] = {
    use Style::{Filled, Halves, Narrow, Negative, Positive, Ramp, Whole, Wide};
    &[
        Whole, Whole, Ramp, Halves, Halves, Narrow, Narrow, Narrow, Wide, Wide, Positive, Negative,
        Negative, Filled,
    ]
};

const FILLINGS: [f64; 8] = [1.0, 0.0, 2.0, -1.0, 0.5, 3.0, 6.0, -2.0];

impl Style {
    fn float(self, random: &mut fastrand::Rng, filling: f64, at: usize, size: usize) -> f64 {
        let unit = random.f64() * 2.0 - 1.0;
        match self {
            Self::Whole => (unit * 3.5).round() + 0.0,
            Self::Ramp => {
                let step = 8.0 / size.next_power_of_two().max(8) as f64;
                (at as f64 - (size / 2) as f64) * if filling < 1.0 { -step } else { step } + 0.0
            }
            Self::Halves => (unit * 5.5).round() / 2.0 + 0.0,
            Self::Narrow => unit * 2.0,
            Self::Wide => unit * 8.0,
            Self::Positive => 0.25 + unit.abs() * 2.0,
            Self::Negative => -0.25 - unit * unit * 6.0,
            Self::Filled => filling,
        }
    }
}
