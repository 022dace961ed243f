//! A small inference engine that uses the optimizer as its back end: `cargo run --example engine`.
//!
//! `engine.rs` is the engine, `tiny.rules` declares its fused operator and its target, and
//! `backend.rs` joins the two.

mod backend;
mod engine;

use engine::{Matrix, Program, Slot, Step};

fn main() -> tensor_rewrite::Result<()> {
    let program = network();
    let (optimized, report) = backend::optimize(&program)?;
    println!("{report}");
    assert_eq!(report.after.operators, 2);
    assert_eq!(report.after.by_operator["tiny.Dense"], 2);

    let input = pattern(5, 32, 0);
    let (expected, found) = (program.run(&input), optimized.run(&input));
    assert_eq!((found.rows, found.columns), (5, 10));
    for (expected, found) in expected.values.iter().zip(&found.values) {
        assert!((expected - found).abs() < 1e-4, "{found} for {expected}");
    }
    println!("both programs give the same {} numbers", found.values.len());
    Ok(())
}

#[test]
fn the_optimized_program_computes_the_same() -> tensor_rewrite::Result<()> {
    main()
}

/// Two layers as a framework would export them, with a normalization and a Relu between them.
fn network() -> Program {
    let mut program = Program::default();
    let x = program.push(Step::Input { columns: 32 });
    let x = linear(&mut program, x, 32, 64);
    let (scale, shift) = (weight(&mut program, 1, 64), weight(&mut program, 1, 64));
    let x = program.push(Step::Mul(x, scale));
    let x = program.push(Step::Add(x, shift));
    let x = program.push(Step::Relu(x));
    linear(&mut program, x, 64, 10);
    program
}

fn linear(program: &mut Program, x: Slot, inputs: usize, outputs: usize) -> Slot {
    let (w, b) = (
        weight(program, outputs, inputs),
        weight(program, 1, outputs),
    );
    let w = program.push(Step::Transpose(w));
    let product = program.push(Step::MatMul(x, w));
    program.push(Step::Add(product, b))
}

fn weight(program: &mut Program, rows: usize, columns: usize) -> Slot {
    program.push(Step::Weight(pattern(rows, columns, program.steps.len())))
}

/// Numbers between -1 and 1 that differ with the seed.
fn pattern(rows: usize, columns: usize, seed: usize) -> Matrix {
    Matrix::from_fn(rows, columns, |i, j| {
        (((i * columns + j).pow(2) + seed) as f32).sin()
    })
}
