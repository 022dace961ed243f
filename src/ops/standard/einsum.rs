//! Sums of products in Einstein's notation.

use indexmap::IndexMap;

use super::prelude::*;

pub(super) const FAMILY: &[Definition] = &[Definition::new(
    "Einsum",
    result_shape,
    |call, out| with_wide!(out.dtype, T => contract::<T>(call, out)),
)
.work(Work::Counted(|call, _, count| {
    Ok(2.0
        * count(
            &Equation::of(call)?
                .extents
                .into_values()
                .collect::<Vec<_>>(),
        ))
}))
.sums()];

/// The most products that the evaluator sums, since it goes through them one by one.
const MOST_TERMS: f64 = 4e9;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Label {
    /// One of the axes that `...` stands for, counted back from the last.
    Elided(std::cmp::Reverse<usize>),
    Letter(char),
}

struct Equation {
    operands: Vec<Vec<Label>>,
    result: Vec<Label>,
    extents: IndexMap<Label, Dim>,
}

fn labels(term: &str, elided: usize) -> Attempt<Vec<Label>> {
    let (front, back, elided) = term
        .split_once("...")
        .map_or((term, "", 0), |(front, back)| (front, back, elided));
    require!(
        front
            .chars()
            .chain(back.chars())
            .all(|c| c.is_ascii_alphabetic()),
        "{term:?} is not a term of an equation"
    );
    let middle = (0..elided)
        .rev()
        .map(|back| Label::Elided(std::cmp::Reverse(back)));
    Ok(front
        .chars()
        .map(Label::Letter)
        .chain(middle)
        .chain(back.chars().map(Label::Letter))
        .collect())
}

/// The labels of each operand's axes and then of the result's, as numbers that count from 0.
pub fn einsum_labels(equation: &str, shapes: &[&[Dim]]) -> Option<Vec<Vec<usize>>> {
    let parsed = Equation::parse(equation, shapes).ok()?;
    let number = |label| parsed.extents.get_index_of(label);
    let terms = parsed.operands.iter().chain([&parsed.result]);
    terms
        .map(|term| term.iter().map(number).collect())
        .collect()
}

impl Equation {
    fn of(call: &Call<Fact>) -> Attempt<Self> {
        let shapes: Option<Vec<_>> = call.all(0).iter().map(|fact| fact.ty.shape()).collect();
        Self::parse(call.text("equation")?, &shapes.known()?)
    }

    fn parse(text: &str, shapes: &[&[Dim]]) -> Attempt<Self> {
        let text = text.replace(' ', "");
        let (left, right) = text
            .split_once("->")
            .map_or((&*text, None), |(left, right)| (left, Some(right)));
        require!(
            left.split(',').count() == shapes.len(),
            "{text:?} does not have a term for each operand"
        );
        let (mut operands, mut extents) = (Vec::new(), IndexMap::<Label, Dim>::new());
        for (term, &shape) in left.split(',').zip(shapes) {
            let own = labels(term, (shape.len() + "...".len()).saturating_sub(term.len()))?;
            require!(
                own.len() == shape.len(),
                "{term:?} does not fit the shape {shape:?}"
            );
            for (label, dim) in own.iter().zip(shape) {
                let extent = extents.entry(*label).or_insert(1.into());
                *extent =
                    broadcast_shapes(std::slice::from_ref(extent), std::slice::from_ref(dim))?
                        .remove(0);
            }
            operands.push(own);
        }
        let is_elided = |label: &&Label| matches!(label, Label::Elided(_));
        let result = match right {
            Some(term) => labels(term, extents.keys().filter(is_elided).count())?,
            None => {
                let is_lone = |label: &Label| {
                    operands
                        .iter()
                        .flatten()
                        .filter(|other| *other == label)
                        .count()
                        == 1
                };
                let mut kept: Vec<_> = extents
                    .keys()
                    .filter(|label| is_elided(label) || is_lone(label))
                    .copied()
                    .collect();
                kept.sort();
                kept
            }
        };
        let is_sound = |(index, label): (usize, &Label)| {
            extents.contains_key(label) && !result[..index].contains(label)
        };
        require!(
            result.iter().enumerate().all(is_sound),
            "the result of {text:?} has a new or repeated label"
        );
        Ok(Self {
            operands,
            result,
            extents,
        })
    }
}

fn result_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    let equation = Equation::of(call)?;
    Ok(vec![
        equation
            .result
            .iter()
            .map(|label| equation.extents[label].clone())
            .collect(),
    ])
}

fn contract<T: Wide>(call: &Call<Fact>, out: &Expected) -> Results {
    let equation = Equation::of(call)?;
    let space = fixed(&equation.extents.values().cloned().collect::<Vec<_>>())?;
    let terms: f64 = space.iter().map(|&extent| extent as f64).product();
    require!(
        terms <= MOST_TERMS,
        "the evaluator does not sum {terms} products"
    );
    // How far an array moves for one step of each label.
    let steps = |labels: &[Label], shape: &[usize]| -> Vec<usize> {
        let strides = strided::broadcast_strides(shape, shape.len());
        let step = |label| {
            labels
                .iter()
                .zip(&strides)
                .filter(|(own, _)| *own == label)
                .map(|(_, &stride)| stride as usize)
                .sum()
        };
        equation.extents.keys().map(step).collect()
    };
    let mut operands = Vec::new();
    for (labels, tensor) in equation
        .operands
        .iter()
        .zip(call.operands().filter_map(Fact::tensor))
    {
        operands.push((T::load(tensor)?, steps(labels, tensor.shape())));
    }
    let (mut sums, result_steps) = (
        vec![T::ZERO; checked_size(&out.shape)?],
        steps(&equation.result, &out.shape),
    );
    for term in 0..terms as usize {
        let point = strided::coordinates(&space, term);
        let offset = |steps: &[usize]| {
            point
                .iter()
                .zip(steps)
                .map(|(at, step)| at * step)
                .sum::<usize>()
        };
        let product = operands.iter().fold(T::ONE, |product, (values, steps)| {
            product.times(values[offset(steps)])
        });
        let sum = &mut sums[offset(&result_steps)];
        *sum = sum.plus(product);
    }
    out.filled(sums)
}
