//! Recurrent layers.

use super::prelude::*;
use super::unary::sigmoid;
use crate::error::{ensure_supported, unsupported};
use crate::ops::definition::Evaluate;

const fn layer(name: &'static str, kernel: Evaluate) -> Definition {
    Definition::new(name, layer_shapes, kernel)
        .work(Work::Counted(|call, _, count| {
            let steps = count(call.shape("X")?.get(..2).known()?);
            Ok(2.0 * steps * (count(call.shape("W")?) + count(call.shape("R")?)))
        }))
        .sums()
        .strict_rank()
}

pub(super) const FAMILY: &[Definition] = &[
    layer("RNN", |call, out| run(call, out, &["Tanh"], 1, plain_step)),
    layer("GRU", |call, out| {
        run(call, out, &["Sigmoid", "Tanh"], 3, gated_step)
    }),
    layer("LSTM", |call, out| {
        run(call, out, &["Sigmoid", "Tanh", "Tanh"], 4, memory_step)
    }),
];

type Activation = fn(f64) -> f64;

/// The parameters of one direction. The rows of each array come gate by gate.
struct Cell<'a> {
    size: usize,
    input_weights: &'a [f64],
    state_weights: &'a [f64],
    /// Those added to the input's part, then those added to the state's.
    biases: &'a [f64],
    peepholes: &'a [f64],
    activations: &'a [Activation],
    resets_last: bool,
}

/// Advances the hidden state, and the memory if there is one, by one input.
type Step = fn(&Cell, &[f64], &mut [f64], &mut [f64]);

impl Cell<'_> {
    fn affine(&self, weights: &[f64], biases: &[f64], gate: usize, vector: &[f64]) -> Vec<f64> {
        let unit = |row: usize| {
            let products = weights[row * vector.len()..]
                .iter()
                .zip(vector)
                .map(|(w, x)| w * x);
            products.sum::<f64>() + biases[row]
        };
        (gate * self.size..(gate + 1) * self.size)
            .map(unit)
            .collect()
    }

    fn of_input(&self, gate: usize, input: &[f64]) -> Vec<f64> {
        self.affine(self.input_weights, self.biases, gate, input)
    }

    fn of_state(&self, gate: usize, hidden: &[f64]) -> Vec<f64> {
        self.affine(
            self.state_weights,
            &self.biases[self.biases.len() / 2..],
            gate,
            hidden,
        )
    }

    fn gate(&self, gate: usize, input: &[f64], hidden: &[f64]) -> Vec<f64> {
        let parts = self
            .of_input(gate, input)
            .into_iter()
            .zip(self.of_state(gate, hidden));
        parts.map(|(a, b)| a + b).collect()
    }
}

fn plain_step(cell: &Cell, input: &[f64], hidden: &mut [f64], _: &mut [f64]) {
    for (unit, sum) in cell.gate(0, input, hidden).into_iter().enumerate() {
        hidden[unit] = cell.activations[0](sum);
    }
}

fn gated_step(cell: &Cell, input: &[f64], hidden: &mut [f64], _: &mut [f64]) {
    let (f, g) = (cell.activations[0], cell.activations[1]);
    let [update, reset] = [0, 1].map(|gate| cell.gate(gate, input, hidden));
    let after_reset =
        |values: &[f64]| -> Vec<_> { values.iter().zip(&reset).map(|(x, &r)| x * f(r)).collect() };
    let recalled = match cell.resets_last {
        true => after_reset(&cell.of_state(2, hidden)),
        false => cell.of_state(2, &after_reset(hidden)),
    };
    for (unit, fresh) in cell.of_input(2, input).into_iter().enumerate() {
        let kept = f(update[unit]);
        hidden[unit] = (1.0 - kept) * g(fresh + recalled[unit]) + kept * hidden[unit];
    }
}

fn memory_step(cell: &Cell, input: &[f64], hidden: &mut [f64], memory: &mut [f64]) {
    let (f, g, h) = (
        cell.activations[0],
        cell.activations[1],
        cell.activations[2],
    );
    let gates = [0, 1, 2, 3].map(|gate| cell.gate(gate, input, hidden));
    for unit in 0..cell.size {
        let open = |gate: usize, memory: f64| {
            f(gates[gate][unit] + cell.peepholes[gate * cell.size + unit] * memory)
        };
        memory[unit] =
            open(2, memory[unit]) * memory[unit] + open(0, memory[unit]) * g(gates[3][unit]);
        hidden[unit] = open(1, memory[unit]) * h(memory[unit]);
    }
}

/// Whether each direction runs backwards.
fn directions(call: &Call<Fact>) -> Attempt<&'static [bool]> {
    match call.text("direction")? {
        "forward" => Ok(&[false]),
        "reverse" => Ok(&[true]),
        "bidirectional" => Ok(&[false, true]),
        other => reject!("`direction` cannot be {other:?}"),
    }
}

fn layer_shapes(call: &Call<Fact>) -> Attempt<Shapes> {
    let unknown = [Dim::UNKNOWN; 3];
    let ([first, second, _], [_, _, size]) = (
        call.shape("X").unwrap_or(&unknown),
        call.shape("R").unwrap_or(&unknown),
    ) else {
        reject!("`X` and `R` must have 3 axes");
    };
    let size = agreed(
        size,
        &call.int("hidden_size").map_or(Dim::UNKNOWN, Dim::from),
        "`hidden_size` and the extent of `R`",
    )?;
    let (first, second, ways) = (
        first.clone(),
        second.clone(),
        Dim::from(directions(call)?.len()),
    );
    let (all, last) = match call.flag("layout")? {
        true => (
            vec![first.clone(), second, ways.clone(), size.clone()],
            vec![first, ways, size],
        ),
        false => (
            vec![first, ways.clone(), second.clone(), size.clone()],
            vec![ways, second, size],
        ),
    };
    Ok(vec![all, last.clone(), last])
}

fn activations(call: &Call<Fact>, usual: &[&str], ways: usize) -> Attempt<Vec<Activation>> {
    let mut names: Vec<&[u8]> = usual
        .iter()
        .map(|name| name.as_bytes())
        .collect::<Vec<_>>()
        .repeat(ways);
    if call.has("activations") {
        names = call
            .tensor("activations")?
            .strings()
            .iter()
            .map(|name| &name[..])
            .collect();
    }
    require!(
        names.len() >= usual.len() * ways,
        "`activations` has too few names"
    );
    let function = |name: &[u8]| -> Attempt<Activation> {
        match &name.to_ascii_lowercase()[..] {
            b"sigmoid" => Ok(sigmoid),
            b"tanh" => Ok(libm::tanh),
            b"relu" => Ok(|x| x.larger(0.0)),
            _ => unsupported!(
                "the evaluator does not support the activation {}",
                name.escape_ascii()
            ),
        }
    };
    names.into_iter().map(function).collect()
}

fn run(call: &Call<Fact>, out: &Expected, usual: &[&str], gates: usize, step: Step) -> Results {
    ensure_supported!(
        !call.has("clip") && call.int_or("input_forget", 0)? == 0,
        "the evaluator does not support `clip` or `input_forget`"
    );
    let (batch_first, backwards) = (call.flag("layout")?, directions(call)?);
    let swap = |tensor: &Tensor| match batch_first && tensor.rank() == 3 {
        true => movement::transposed(tensor, &[1, 0, 2]),
        false => Ok(tensor.clone()),
    };
    let x = swap(call.tensor("X")?)?;
    let (steps, batch, width, ways, size) = (
        x.shape()[0],
        x.shape()[1],
        x.shape()[2],
        backwards.len(),
        out.shape[3],
    );
    let read = |slot: &str, shape: &[usize]| -> Attempt<Vec<f64>> {
        let Ok(given) = call.tensor(slot) else {
            return Ok(vec![0.0; checked_size(shape)?]);
        };
        let given = if slot.starts_with("initial") {
            swap(given)?
        } else {
            given.clone()
        };
        require!(
            given.shape() == shape,
            "`{slot}` must have the shape {shape:?}"
        );
        Ok(given.to_f64s()?)
    };
    let (w, r) = (
        read("W", &[ways, gates * size, width])?,
        read("R", &[ways, gates * size, size])?,
    );
    let (b, p) = (
        read("B", &[ways, 2 * gates * size])?,
        read("P", &[ways, 3 * size])?,
    );
    let state_shape = [ways, batch, size];
    let (mut hidden, mut memory) = (
        read("initial_h", &state_shape)?,
        read("initial_c", &state_shape)?,
    );
    let lengths = call.ints_or("sequence_lens", vec![steps as i64; batch])?;
    require!(
        lengths.len() == batch
            && lengths
                .iter()
                .all(|length| (1..=steps as i64).contains(length)),
        "each of the {batch} sequences must have a length from 1 to {steps}"
    );

    let (inputs, activations) = (x.to_f64s()?, activations(call, usual, ways)?);
    let mut all = vec![0.0; checked_size(&out.shape)?];
    for (way, &is_backwards) in backwards.iter().enumerate() {
        let [input_weights, state_weights, biases, peepholes] =
            [&w, &r, &b, &p].map(|both| &both[way * both.len() / ways..][..both.len() / ways]);
        let (activations, resets_last) = (
            &activations[way * usual.len()..],
            call.int_or("linear_before_reset", 0)? != 0,
        );
        let cell = Cell {
            size,
            input_weights,
            state_weights,
            biases,
            peepholes,
            activations,
            resets_last,
        };
        for (item, length) in lengths.iter().map(|&length| length as usize).enumerate() {
            let state = (way * batch + item) * size;
            let (hidden, memory) = (&mut hidden[state..][..size], &mut memory[state..][..size]);
            for time in (0..length).map(|time| {
                if is_backwards {
                    length - 1 - time
                } else {
                    time
                }
            }) {
                step(
                    &cell,
                    &inputs[(time * batch + item) * width..][..width],
                    hidden,
                    memory,
                );
                all[time * ways * batch * size + state..][..size].copy_from_slice(hidden);
            }
        }
    }
    let all = f64::store(out.dtype, &[steps, ways, batch, size], all)?;
    let all = movement::transposed(
        &all,
        if batch_first {
            &[2, 0, 1, 3]
        } else {
            &[0, 1, 2, 3]
        },
    )?;
    let [hidden, memory] =
        [hidden, memory].map(|state| swap(&f64::store(out.dtype, &state_shape, state)?));
    Ok(vec![all, hidden?, memory?])
}
