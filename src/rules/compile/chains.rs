//! Compiling a chain, such as `Mul(x, gate, 0.5)`, to the calls of two operands that it stands for.

use super::Compiler;
use super::patterns::Place;
use crate::error::{Result, Span};
use crate::ops::Op;
use crate::rules::program::{Call, Element, Expr, Form, Item, Member, Pattern, Pick, Rest, Shape};
use crate::syntax::rules as ast;

/// Five operands have 105 groupings, and six have 945.
const LONGEST_MATCHED: usize = 5;

/// A call of Add or Mul with three or more operands.
pub struct Chain<'a> {
    op: Op,
    operands: Vec<&'a ast::Expr>,
}

impl<'a> Chain<'a> {
    pub fn of(path: &ast::Path, arguments: &'a [ast::Argument]) -> Option<Self> {
        let operand = |argument: &'a ast::Argument| match argument {
            ast::Argument::Positional(operand) => Some(operand),
            _ => None,
        };
        (arguments.len() > 2 && (path.op.is("Add") || path.op.is("Mul"))).then_some(())?;
        Some(Self {
            op: Op::standard(&path.op.name)?,
            operands: arguments.iter().map(operand).collect::<Option<_>>()?,
        })
    }

    fn link<A>(&self, a: A, b: A) -> Call<A> {
        let member = Member {
            op: self.op.clone(),
            key: self.op.key(),
            slots: vec![(0, 0..1), (1, 1..2)],
        };
        Call {
            members: vec![member],
            family: None,
            arguments: vec![a, b],
            rest: Rest::Defaults,
            pick: Pick::Only,
        }
    }

    /// Any grouping of these operands, each with its text. The matcher swaps the two sides of a call.
    fn groupings(&self, operands: &[(&str, &Pattern)], span: &Span) -> Pattern {
        let (mut ways, mut seen) = (Vec::new(), Vec::new());
        // The first operand is always on the left; each bit sends one of the others to the right.
        for bits in 1..1 << (operands.len() - 1) {
            let side = |is_right: bool| {
                let own = |position: &usize| ((bits << 1) >> position & 1 == 1) == is_right;
                Vec::from_iter((0..operands.len()).filter(own).map(|at| operands[at]))
            };
            let sides = [side(false), side(true)];
            let mut texts = sides.each_ref().map(|side| {
                let mut texts = Vec::from_iter(side.iter().map(|operand| operand.0));
                texts.sort_unstable();
                texts
            });
            texts.sort_unstable();
            if !seen.contains(&texts) {
                seen.push(texts);
                let [a, b] = sides.map(|side| Element::One(self.groupings(&side, span)));
                ways.push(Shape::Call(self.link(a, b)));
            }
        }
        let pattern = |shape| Pattern {
            shape,
            span: span.clone(),
        };
        let either = |a, b| Shape::Either(pattern(a).into(), pattern(b).into());
        (ways.into_iter().reduce(either)).map_or_else(|| operands[0].1.clone(), pattern)
    }
}

impl<'a> Compiler<'a> {
    pub(super) fn matched_chain(&mut self, chain: &Chain<'a>, span: &Span) -> Result<Shape> {
        if !self.is_approx {
            let message =
                "a chain matches groupings that round differently, so it needs an `approx rule`";
            return Err(self.error(span, message));
        }
        if chain.operands.len() > LONGEST_MATCHED {
            let message = format!("a chain can match at most {LONGEST_MATCHED} operands");
            return Err(self.error(span, message));
        }
        let (source, mut operands) = (self.source().clone(), Vec::new());
        for operand in &chain.operands {
            let text = &source.text()[operand.span.clone()];
            operands.push((text, self.pattern(operand, Place::OPERAND)?));
        }
        let operands = Vec::from_iter(operands.iter().map(|(text, pattern)| (*text, pattern)));
        let all = chain.groupings(&operands, &self.span(span));
        self.grow(span, (all.all_parts().len(), all.depth()))?;
        Ok(all.shape)
    }

    /// On a right side, a chain is grouped from the left.
    pub(super) fn built_chain(&mut self, chain: &Chain<'a>, span: &Span) -> Result<Form> {
        self.grow(span, (chain.operands.len(), chain.operands.len()))?;
        let mut total = self.expression(chain.operands[0])?.0;
        for operand in &chain.operands[1..] {
            let next = Item::One(self.expression(operand)?.0);
            total = Expr {
                form: Form::Call(chain.link(Item::One(total), next)),
                span: self.span(span),
            };
        }
        Ok(total.form)
    }
}
