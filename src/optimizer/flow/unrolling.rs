//! A loop of a few known turns is those turns in a row.

use super::draft::Draft;
use super::iteration::{Direction, Driver, Iteration};
use crate::ir::{Block, DType, Node, Tensor, ValueId};

/// A loop stays if it has more turns than this, or if those after the first have more nodes.
const MOST_TURNS: usize = 8;
const MOST_NODES: usize = 256;

/// Writes out the turns of a `Loop` or a `Scan`, and gives its results.
pub fn unroll(draft: &mut Draft, node: &Node) -> Option<Vec<ValueId>> {
    let (iteration, body) = Iteration::of(draft.flow, node)?;
    // The copies of a random operator would all start from one seed.
    draft.flow.is_pure(node).then_some(())?;
    let mut turns = Turns {
        draft,
        body,
        done: 0,
        carried: iteration.initial.clone(),
        collected: vec![Vec::new(); iteration.collected.len()],
    };
    match &iteration.driver {
        Driver::Loop { trips, condition } => turns.repeat(*trips, *condition)?,
        Driver::Scan { scanned, length } => turns.scan(scanned, length.as_usize()?)?,
    }
    let mut results = turns.carried;
    for (mut slices, direction) in turns.collected.into_iter().zip(iteration.collected) {
        if direction.is_reversed {
            slices.reverse();
        }
        // Runtimes disagree on the shape of no slices.
        slices.first()?;
        results.push(draft.stack(&slices, direction.axis)?);
    }
    Some(results)
}

/// The turns that have been written so far.
struct Turns<'t, 'd, 'f> {
    draft: &'t mut Draft<'d, 'f>,
    body: &'t Block,
    done: usize,
    carried: Vec<ValueId>,
    collected: Vec<Vec<ValueId>>,
}

impl Turns<'_, '_, '_> {
    /// Goes on for as long as inference can tell that the loop does, as it can for a counter.
    fn repeat(&mut self, trips: Option<ValueId>, condition: Option<ValueId>) -> Option<()> {
        let trips = trips.map_or(Some(i64::MAX), |trips| self.draft.flow.number(trips))?;
        let mut goes_on = condition.map_or(Some(1), |flag| self.draft.flow.number(flag));
        for number in 0..trips {
            if goes_on? == 0 {
                break;
            }
            let controls = [
                self.control(0, DType::I64, number)?,
                self.control(1, DType::Bool, 1)?,
            ];
            let again = self.turn(&controls, &[])?.pop()?;
            goes_on = self.draft.flow.number(again);
        }
        Some(())
    }

    /// The number of the turn or its condition, as a scalar or as the list that the body declares.
    fn control(&mut self, input: usize, dtype: DType, value: i64) -> Option<ValueId> {
        let declared = &self.draft.flow.graph[self.body.inputs[input]].ty;
        let shape = vec![1; declared.rank().unwrap_or(0)];
        let tensor = Tensor::from_numbers(dtype, &shape, &[value]).ok()?;
        Some(self.draft.constant(tensor))
    }

    fn scan(&mut self, scanned: &[(ValueId, Direction)], length: usize) -> Option<()> {
        for step in 0..length {
            let slice = |&(input, Direction { axis, is_reversed }): &(ValueId, Direction)| {
                let index = if is_reversed { length - 1 - step } else { step };
                let index = self.draft.constant(Tensor::scalar(index as i64));
                self.draft.pick(input, axis, index)
            };
            let slices: Vec<_> = scanned.iter().map(slice).collect::<Option<_>>()?;
            self.turn(&[], &slices)?;
        }
        Some(())
    }

    /// Writes a turn that has these inputs around the carried ones. Gives the outputs before those.
    fn turn(&mut self, before: &[ValueId], after: &[ValueId]) -> Option<Vec<ValueId>> {
        let size = self.body.all_nodes().len();
        (self.done < MOST_TURNS && self.done * size <= MOST_NODES).then_some(())?;
        self.done += 1;
        self.draft.flow.copies_left = self.draft.flow.copies_left.checked_sub(size)?;

        let inputs = [before, &self.carried, after].concat();
        let mut outputs = self.draft.inline(self.body, &inputs)?;
        let slices = outputs.split_off(outputs.len() - self.collected.len());
        for (all, slice) in self.collected.iter_mut().zip(slices) {
            all.push(slice);
        }
        self.carried = outputs.split_off(outputs.len() - self.carried.len());
        Some(outputs)
    }
}
