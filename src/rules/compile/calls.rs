//! Matching the arguments of a call with the slots of its operator, on either side of a rule.

use super::Compiler;
use crate::error::{Result, Span, counted};
use crate::ops::{Arity, Op, Slot, SlotKind};
use crate::rules::program::{Call, Member, Pick, Rest, Sort};
use crate::syntax::rules as ast;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Left,
    Right,
}

impl<'a> Compiler<'a> {
    /// Compiles a call, with `argument` for each argument and the slot that it fills.
    pub(super) fn call<A>(
        &mut self,
        side: Side,
        path: &ast::Path,
        arguments: &'a [ast::Argument],
        span: &Span,
        argument: fn(&mut Self, &'a ast::Expr, &Slot) -> Result<A>,
    ) -> Result<Call<A>> {
        let ops = self
            .library
            .operators(self.registry, self.scope.file, path)?;
        // Building a declared operator infers its body.
        if let (Side::Right, [op]) = (side, &ops[..])
            && let Some(meaning) = op.meaning()
        {
            self.grow(span, meaning.parts_and_depth())?;
        }
        let declared = self.library.family(self.scope.file, &path.op);
        let is_free = declared.is_some_and(|(_, family)| family.is_free);
        let family = match self
            .families
            .iter()
            .find(|(name, _)| **name == *path.op.name)
        {
            _ if declared.is_none() => None,
            _ if is_free && side == Side::Right => {
                let message = format!("`{}` is no one operator, so it cannot be built", path.op);
                let help = "a family that is declared without `some` keeps its member";
                return Err(self.error(&path.span, message).with_help(help));
            }
            _ if is_free => Some(self.hidden(Sort::Any)),
            Some(&(_, var)) => Some(var),
            None if side == Side::Right => {
                return Err(self.error(
                    &path.span,
                    format!("the family `{}` must also be on the left side", path.op),
                ));
            }
            None => {
                let var = self.hidden(Sort::Any);
                self.families.push((path.op.name.to_string(), var));
                Some(var)
            }
        };
        let members = ops
            .into_iter()
            .map(|op| self.member(side, op, arguments, span));
        let members = members.collect::<Result<Vec<_>>>()?;
        let values: Vec<_> = arguments.iter().filter_map(ast::Argument::value).collect();
        let mut compiled = Vec::new();
        for (slot, range) in &members[0].slots {
            for value in &values[range.clone()] {
                compiled.push(argument(
                    self,
                    value,
                    &members[0].op.signature().slots[*slot],
                )?);
            }
        }
        let rest = self.rest(side, arguments)?;
        Ok(Call {
            members,
            family,
            arguments: compiled,
            rest,
            pick: Pick::Only,
        })
    }

    /// Sets the result that `Op(..)[index]` picks.
    pub(super) fn pick<A>(&self, call: &mut Call<A>, index: &ast::Expr) -> Result<()> {
        let ast::Form::Int(result) = *index.form else {
            return Err(self.error(&index.span, "a result is picked by a plain number"));
        };
        call.pick = Pick::Nth(result as usize);
        match call
            .members
            .iter()
            .map(|member| &member.op)
            .find(|op| *op.signature().results.end() <= result as usize)
        {
            Some(op) => Err(self.error(
                &index.span,
                format!(
                    "{op} has only {}",
                    counted(*op.signature().results.end(), "result")
                ),
            )),
            None => Ok(()),
        }
    }

    fn member(
        &self,
        side: Side,
        op: Op,
        arguments: &[ast::Argument],
        span: &Span,
    ) -> Result<Member> {
        let signature = op.signature();
        let mut slots: Vec<(usize, std::ops::Range<usize>)> = Vec::new();
        let (mut next_operand, mut has_named) = (0, false);
        for (position, argument) in arguments
            .iter()
            .filter(|argument| argument.value().is_some())
            .enumerate()
        {
            let (slot, at) = match argument {
                ast::Argument::Named(name, _) => {
                    has_named = true;
                    let unknown = || {
                        let error =
                            self.error(&name.span, format!("{op} has no slot `{}`", name.text));
                        let names: Vec<_> = signature
                            .slots
                            .iter()
                            .map(|slot| slot.name.as_str())
                            .collect();
                        error
                            .with_help(format!("its slots are {}", names.join(", ")))
                            .suggesting(&name.text, names)
                    };
                    (signature.slot(&name.text).ok_or_else(unknown)?, &name.span)
                }
                ast::Argument::Positional(value) if has_named => {
                    return Err(self.error(
                        &value.span,
                        "operands by position come before slots by name",
                    ));
                }
                ast::Argument::Positional(value) if next_operand < signature.operand_count() => {
                    let is_variadic = signature.slots[next_operand].arity == Arity::Variadic;
                    if let Some((_, range)) = slots
                        .last_mut()
                        .filter(|(slot, _)| is_variadic && *slot == next_operand)
                    {
                        range.end += 1;
                        continue;
                    }
                    next_operand += usize::from(!is_variadic);
                    (next_operand - usize::from(!is_variadic), &value.span)
                }
                other => {
                    let most = counted(signature.operand_count(), "operand");
                    return Err(self.error(
                        other.value().map_or(span, |value| &value.span),
                        format!("{op} takes at most {most}"),
                    ));
                }
            };
            let Slot {
                name, arity, kind, ..
            } = &signature.slots[slot];
            if slots.iter().any(|(own, _)| *own == slot) {
                return Err(self.error(at, format!("`{name}` is given twice")));
            }
            if *kind == SlotKind::Graph {
                return Err(self.error(
                    at,
                    format!("`{name}` is a subgraph, which a rule cannot match or build"),
                ));
            }
            if *arity != Arity::Variadic
                && argument
                    .value()
                    .is_some_and(|value| matches!(*value.form, ast::Form::Spread(_)))
            {
                return Err(self.error(
                    at,
                    format!("`{name}` of {op} is one operand, so `...` cannot fill it"),
                ));
            }
            slots.push((slot, position..position + 1));
        }
        let has_rest = arguments.iter().any(|argument| argument.value().is_none());
        let is_missing = |&(index, slot): &(usize, &Slot)| {
            let is_needed = slot.arity == Arity::Required && slot.default.is_none()
                || slot.arity == Arity::Variadic && index == 0;
            is_needed && !has_rest && slots.iter().all(|(own, _)| *own != index)
        };
        if let Some((_, slot)) = signature.slots.iter().enumerate().find(is_missing) {
            let what = if slot.kind == SlotKind::Operand {
                "operand"
            } else {
                "attribute"
            };
            let error = self.error(span, format!("{op} needs its {what} `{}`", slot.name));
            return Err(if side == Side::Left {
                error.with_help("`..` ignores the slots that are not mentioned")
            } else {
                error
            });
        }
        self.names_declared
            .set(self.names_declared.get() || op.meaning().is_some());
        Ok(Member {
            key: op.key(),
            op,
            slots,
        })
    }

    fn rest(&mut self, side: Side, arguments: &'a [ast::Argument]) -> Result<Rest> {
        let mut rests = arguments.iter().filter_map(|argument| match argument {
            ast::Argument::Rest(name, span) => Some((name, span)),
            _ => None,
        });
        let var = match (rests.next(), rests.next(), side) {
            (_, Some((_, span)), _) => {
                return Err(self.error(span, "a call may have only one `..`"));
            }
            (None, ..) => return Ok(Rest::Defaults),
            (Some((None, _)), _, Side::Left) => return Ok(Rest::Ignored),
            (Some((None, span)), _, Side::Right) => {
                let error = self.error(span, "`..` ignores slots, so it cannot fill any");
                return Err(error.with_help(
                    "capture them on the left side with `..rest`, and write `..rest` here",
                ));
            }
            (Some((Some(name), _)), ..) => match (self.find(&name.text), side) {
                (None, Side::Left) => (self.introduce(&name.text, Sort::Slots), name),
                _ => (self.bound(&name.text, &name.span)?, name),
            },
        };
        match var {
            (var, _) if self.variables[var.0].sort == Sort::Slots => Ok(Rest::Captured(var)),
            (_, name) => Err(self.error(
                &name.span,
                format!("`{}` is a value, not captured slots", name.text),
            )),
        }
    }
}
