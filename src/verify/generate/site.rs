//! One call of a pattern, whose slots a recipe fills.

use super::walk::{Bound, Walk};
use super::{Chooser, Made, Requirement, Stress, recipes};
use crate::error::{Error, Result};
use crate::ir::{DType, Tensor};
use crate::ops::{self, Arg, Arity, Op, SlotKind};
use crate::rules::program::{Call, Element, Member, Pattern, Pick, Rest};

pub struct Site<'s, 'w> {
    walk: &'s mut Walk<'w>,
    pattern: &'w Call<Element>,
    member: &'w Member,
    /// `None` until the slot is decided.
    args: Vec<Option<Arg<Made>>>,
    /// What is asked of the result, but in an element type that the first operand may have.
    pub want: Requirement,
    /// The element type that was asked of the result.
    pub result_dtype: DType,
    /// The shape that the result needs in the end, whatever the operands were asked for.
    pub result_shape: Option<Vec<usize>>,
    pub results: usize,
}

/// One or more members of a variadic slot.
#[derive(Clone, Copy)]
enum Piece<'w> {
    Free,
    One(&'w Pattern, usize),
    Results(&'w Pattern),
}

impl<'s, 'w> Site<'s, 'w> {
    pub fn new(
        walk: &'s mut Walk<'w>,
        pattern: &'w Call<Element>,
        member: &'w Member,
        want: &Requirement,
    ) -> Self {
        let signature = member.op.signature();
        let allowed = &signature.results;
        let results = match pattern.pick {
            Pick::Only => 1,
            Pick::Nth(nth) => nth + walk.draft.chooser.pick(&[1, 2]),
            Pick::All | Pick::Roots => walk.draft.chooser.pick(&[2, 3, 2, 1]),
        };
        let mut site = Self {
            result_shape: walk.take_result(),
            walk,
            pattern,
            member,
            args: vec![None; signature.slots.len()],
            want: want.clone(),
            result_dtype: want.dtype,
            results: results.clamp(*allowed.start(), *allowed.end()),
        };
        site.want.dtype = site.dtype_for(0, want.dtype);
        site
    }

    pub fn build(mut self) -> Result<Vec<Made>> {
        recipes::fill(&mut self)?;
        let call = ops::Call {
            op: self.member.op.clone(),
            opset: self.walk.draft.opset,
            args: self
                .args
                .iter()
                .map(|arg| arg.clone().unwrap_or_default())
                .collect(),
            results: self.results,
        };
        if let Rest::Captured(var) = self.pattern.rest {
            let slots = self
                .op()
                .signature()
                .slots
                .iter()
                .zip(&call.args)
                .enumerate();
            let captured = slots.filter(|(slot, _)| self.elements(*slot).is_none());
            let captured = captured.map(|(_, (slot, arg))| (slot.name.clone(), arg.clone()));
            let (key, captured) = (self.walk.key(var), Bound::Slots(captured.collect()));
            self.walk.bound.entry(key).or_insert(captured);
        }
        self.walk.draft.node(call)
    }

    pub fn op(&self) -> &'w Op {
        &self.member.op
    }

    pub fn chooser(&mut self) -> &mut Chooser {
        &mut self.walk.draft.chooser
    }

    pub fn extent(&mut self) -> usize {
        self.walk.draft.extent()
    }

    pub fn extents(&mut self, count: usize) -> Vec<usize> {
        self.walk.draft.extents(count)
    }

    pub fn opset(&self) -> i64 {
        self.walk.draft.opset
    }

    /// The shape that is asked of the result, or another if its rank is out of this range.
    /// A high rank is let through, unless the operator takes only one.
    pub fn shape_of_rank(&mut self, least: usize, most: usize) -> Vec<usize> {
        let most = match self.walk.draft.stress {
            Stress::Rank(high) if least < most => high.max(most),
            _ => most,
        };
        let rank = (least + self.chooser().pick(&[0, 1, 1])).min(most);
        let other = self.extents(rank);
        let fits = (least..=most).contains(&self.want.shape.len());
        if fits { self.want.shape.clone() } else { other }
    }

    /// `preferred` if an operand may have that element type, and else one that it may.
    pub fn dtype_for(&mut self, slot: usize, preferred: DType) -> DType {
        let mut allowed = self.op().signature().allowed_dtypes(slot, self.opset());
        allowed.retain(|dtype| super::DTYPES.contains(dtype) || *dtype == preferred);
        let other = self
            .chooser()
            .below(allowed.len() * 2)
            .saturating_sub(allowed.len());
        match allowed.contains(&preferred) {
            true => preferred,
            false => allowed.get(other).copied().unwrap_or(preferred),
        }
    }

    pub fn any_dtype(&mut self) -> DType {
        let usual = self.chooser().pick(&super::DTYPES[6..]);
        self.walk.draft.or_extreme(usual)
    }

    /// A float for an attribute: one of the usual, or in an extreme instance any.
    pub fn float(&mut self, usual: &[f32]) -> Result<Tensor> {
        let draft = &mut *self.walk.draft;
        let usual = Tensor::scalar(draft.chooser.pick(usual));
        match draft.is_extreme && draft.chooser.one_in(2) {
            true => draft.contents(&Requirement::weight(DType::F32, vec![])),
            false => Ok(usual),
        }
    }

    pub fn slot(&self, name: &str) -> Option<usize> {
        self.op().signature().slot(name)
    }

    fn elements(&self, slot: usize) -> Option<&'w [Element]> {
        let (_, range) = self.member.slots.iter().find(|(own, _)| *own == slot)?;
        Some(&self.pattern.arguments[range.clone()])
    }

    pub fn is_mentioned(&self, name: &str) -> bool {
        self.slot(name)
            .is_some_and(|slot| self.elements(slot).is_some())
    }

    /// Whether a slot may hold anything but its default.
    pub fn is_open(&self, name: &str) -> bool {
        self.is_mentioned(name) || self.pattern.rest != Rest::Defaults
    }

    pub fn is_decided(&self, slot: usize) -> bool {
        self.args[slot].is_some()
    }

    /// The first value in a slot that is decided.
    pub fn get(&self, slot: usize) -> Option<&Made> {
        self.args.get(slot)?.as_ref()?.as_slice().first()
    }

    /// The string in a slot that is decided.
    pub fn text(&self, name: &str) -> Option<String> {
        let strings = self.get(self.slot(name)?)?.fact.tensor()?.strings();
        Some(String::from_utf8_lossy(strings.first()?).into_owned())
    }

    /// The integers that the pattern will put in a slot, whatever the recipe suggests.
    pub fn foreseen(&self, name: &str) -> Option<Vec<i64>> {
        let value = self
            .walk
            .foreseen(self.elements(self.slot(name)?)?.first()?.pattern())?;
        value.to_i64s().ok().filter(|_| value.rank() > 0)
    }

    /// The slots, with those first whose patterns are the least ready to take any type.
    pub fn by_freedom(&self, slots: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut slots = Vec::from_iter(slots);
        slots.sort_by_key(|&slot| self.freedom(slot));
        slots
    }

    /// Whether the pattern has an operator in a slot, or a variable that is bound.
    pub fn is_constrained(&self, slot: usize) -> bool {
        self.freedom(slot) < 2
    }

    fn freedom(&self, slot: usize) -> u8 {
        let first = self.elements(slot).and_then(<[_]>::first);
        first.map_or(2, |element| self.walk.freedom(element.pattern()))
    }

    /// Leaves a slot empty, unless it is decided or the pattern mentions it.
    pub fn omit(&mut self, name: &str) {
        if let Some(slot) = self
            .slot(name)
            .filter(|&slot| self.elements(slot).is_none() && !self.is_decided(slot))
        {
            self.args[slot] = Some(self.captured(slot).unwrap_or_default());
        }
    }

    /// What an earlier call with the same `..name` has in this slot.
    fn captured(&self, slot: usize) -> Option<Arg<Made>> {
        let Rest::Captured(var) = self.pattern.rest else {
            return None;
        };
        let Bound::Slots(slots) = self.walk.bound.get(&self.walk.key(var))? else {
            return None;
        };
        let name = &self.op().signature().slots[slot].name;
        let found = slots.iter().find(|(own, _)| own == name);
        Some(found.map(|(_, arg)| arg.clone()).unwrap_or_default())
    }

    /// Decides a slot, if it is not yet decided, and gives what it holds.
    /// With `may_omit`, an optional slot behind `..` is sometimes left empty.
    fn decide(&mut self, slot: usize, want: &Requirement, may_omit: bool) -> Result<Option<Made>> {
        let Some(own) = self.op().signature().slots.get(slot) else {
            return Ok(None);
        };
        if !self.is_decided(slot) {
            let outer = self.chooser().enter(slot);
            let is_attribute = own.kind != SlotKind::Operand;
            let is_too_new = is_attribute
                && self.op().meaning().is_none()
                && self
                    .op()
                    .signature()
                    .stored_kind(slot, self.opset())
                    .is_none();
            let is_omitted = own.arity != Arity::Required
                && (!self.is_open(&own.name)
                    || may_omit && (is_too_new || self.chooser().below(3) == 0));
            let arg = match (self.elements(slot), self.captured(slot)) {
                (Some([element, ..]), _) => self
                    .walk
                    .pattern(element.pattern(), want)?
                    .map_or(Arg::Absent, Arg::One),
                (_, Some(captured)) => captured,
                _ if is_omitted => Arg::Absent,
                _ => {
                    let name = own.name.to_lowercase();
                    Arg::One(
                        self.walk
                            .draft
                            .leaf(&name, want, is_attribute.then_some(true))?,
                    )
                }
            };
            self.args[slot] = Some(arg);
            self.chooser().leave(outer);
        }
        Ok(self.get(slot).cloned())
    }

    pub fn optional(&mut self, slot: usize, want: Requirement) -> Result<Option<Made>> {
        self.decide(slot, &want, true)
    }

    pub fn operand(&mut self, slot: usize, want: Requirement) -> Result<Made> {
        let made = self.decide(slot, &want, false)?;
        made.ok_or_else(|| Error::new(format!("{} lacks an operand", self.op())))
    }

    /// The first operand, like the result but for its shape.
    pub fn first(&mut self, shape: Vec<usize>) -> Result<Made> {
        self.operand(0, self.want.shaped(shape))
    }

    /// Suggests a slot's value, and gives the integers that it then holds.
    pub fn suggest(
        &mut self,
        name: &str,
        value: Tensor,
        may_omit: bool,
    ) -> Result<Option<Vec<i64>>> {
        let Some(slot) = self.slot(name) else {
            return Ok(None);
        };
        Ok(self
            .decide(slot, &Requirement::exactly(value), may_omit)?
            .and_then(|made| made.ints()))
    }

    /// Like [`Site::suggest`], for a list that the other slots rely on.
    pub fn ints(&mut self, name: &str, values: Vec<i64>) -> Result<Option<Vec<i64>>> {
        self.suggest(name, Tensor::vector(values), false)
    }

    /// Suggests an integer, and gives the one that the slot then means.
    pub fn int(&mut self, name: &str, value: i64) -> Result<Option<i64>> {
        let (signature, opset) = (self.op().signature(), self.opset());
        let default = self
            .slot(name)
            .and_then(|slot| signature.default(slot, opset)?.to_i64s().ok());
        let is_default = default.as_deref() == Some(&[value]);
        let given = self.suggest(name, Tensor::scalar(value), is_default)?;
        Ok(given.or(default).and_then(|values| values.first().copied()))
    }

    pub fn flag(&mut self, name: &str) -> Result<bool> {
        let value = self.chooser().pick(&[0, 1]);
        Ok(self.int(name, value)?.is_some_and(|value| value != 0))
    }

    /// Suggests an axis, and gives the one that `axis` then means, counted from the front.
    pub fn axis(&mut self, suggested: usize, rank: usize) -> Result<usize> {
        let shift = if self.chooser().one_in(5) && self.opset() >= 11 {
            rank
        } else {
            0
        };
        let axis = self
            .int("axis", suggested as i64 - shift as i64)?
            .unwrap_or(0);
        let fits = (-(rank as i64)..rank as i64).contains(&axis);
        let axis = fits.then(|| axis.rem_euclid(rank as i64) as usize);
        axis.ok_or_else(|| Error::new(format!("{} has no such axis", self.op())))
    }

    pub fn any_axis(&mut self, rank: usize) -> Result<usize> {
        let suggested = self.chooser().below(rank);
        self.axis(suggested, rank)
    }

    /// Fills the variadic first slot. `ask` is shown the operands made so far.
    pub fn many(
        &mut self,
        mut ask: impl FnMut(&mut Self, &[Made], usize) -> Result<Requirement>,
    ) -> Result<()> {
        let (outer, mut pieces) = (self.walk.member, Vec::new());
        let elements = self.elements(0).unwrap_or_default();
        for element in elements {
            match element {
                Element::One(pattern) => pieces.push(Piece::One(pattern, outer)),
                Element::Results(pattern) => pieces.push(Piece::Results(pattern)),
                Element::Each(pattern, collected) => {
                    let options: &[_] = match (elements.len(), pattern.depth()) {
                        (1, _) | (_, 1..) => &[1, 2, 2, 2, 3],
                        _ => &[0, 0, 1, 1, 2],
                    };
                    let count = self.chooser().amount(options) as usize;
                    let count = self.walk.count(collected, &[count]);
                    pieces.extend((0..count).map(|member| Piece::One(pattern, member)));
                }
            }
        }
        if elements.is_empty() {
            pieces = vec![Piece::Free; self.chooser().amount(&[1, 2, 2, 2, 3]) as usize];
        }
        let mut order: Vec<_> = (0..pieces.len()).collect();
        order.sort_by_key(|&at| match pieces[at] {
            Piece::One(pattern, _) | Piece::Results(pattern) => self.walk.freedom(pattern),
            Piece::Free => 2,
        });
        let (mut made, mut placed) = (Vec::new(), vec![Vec::new(); pieces.len()]);
        for at in order {
            let place = self.chooser().enter(("member", at));
            let want = ask(self, &made, pieces.len())?;
            placed[at] = match pieces[at] {
                Piece::Free => vec![self.walk.draft.leaf("x", &want, None)?],
                Piece::Results(pattern) => self.walk.results(pattern, &want)?,
                Piece::One(pattern, member) => {
                    self.walk.member = member;
                    Vec::from_iter(self.walk.pattern(pattern, &want)?)
                }
            };
            made.extend(placed[at].iter().cloned());
            self.walk.member = outer;
            self.chooser().leave(place);
        }
        self.args[0] = Some(Arg::Many(placed.concat()));
        Ok(())
    }
}
