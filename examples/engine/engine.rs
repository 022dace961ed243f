//! An inference engine for matrices, which knows nothing of the optimizer.

#[derive(Clone, Debug)]
pub struct Matrix {
    pub rows: usize,
    pub columns: usize,
    pub values: Vec<f32>,
}

impl Matrix {
    pub fn from_fn(rows: usize, columns: usize, element: impl Fn(usize, usize) -> f32) -> Self {
        let values = (0..rows * columns).map(|at| element(at / columns, at % columns));
        Self {
            rows,
            columns,
            values: values.collect(),
        }
    }

    /// A single row or column stands for any number of them.
    fn at(&self, row: usize, column: usize) -> f32 {
        self.values[row % self.rows * self.columns + column % self.columns]
    }

    fn zip(&self, other: &Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        let (rows, columns) = (self.rows.max(other.rows), self.columns.max(other.columns));
        Self::from_fn(rows, columns, |i, j| combine(self.at(i, j), other.at(i, j)))
    }

    /// The product, with `finish` applied to each element and its column.
    fn times(&self, other: &Self, finish: impl Fn(f32, usize) -> f32) -> Self {
        Self::from_fn(self.rows, other.columns, |i, j| {
            let products = (0..self.columns).map(|k| self.at(i, k) * other.at(k, j));
            finish(products.sum(), j)
        })
    }
}

/// The position of a step in its program, which stands for its result.
#[derive(Clone, Copy, Debug)]
pub struct Slot(pub usize);

#[derive(Debug)]
pub enum Step {
    /// The program's input, with any number of rows.
    Input {
        columns: usize,
    },
    Weight(Matrix),
    Transpose(Slot),
    Relu(Slot),
    Add(Slot, Slot),
    Mul(Slot, Slot),
    MatMul(Slot, Slot),
    /// `x * w + b`, whose negative elements are then multiplied by `slope`.
    Dense {
        x: Slot,
        w: Slot,
        b: Slot,
        slope: f32,
    },
}

/// Steps that read only earlier ones. The last gives the output.
#[derive(Debug, Default)]
pub struct Program {
    pub steps: Vec<Step>,
}

impl Program {
    pub fn push(&mut self, step: Step) -> Slot {
        self.steps.push(step);
        Slot(self.steps.len() - 1)
    }

    pub fn run(&self, input: &Matrix) -> Matrix {
        let mut results: Vec<Matrix> = Vec::new();
        for step in &self.steps {
            let read = |slot: &Slot| &results[slot.0];
            results.push(match step {
                Step::Input { .. } => input.clone(),
                Step::Weight(weight) => weight.clone(),
                Step::Transpose(x) => {
                    let x = read(x);
                    Matrix::from_fn(x.columns, x.rows, |i, j| x.at(j, i))
                }
                Step::Relu(x) => {
                    let x = read(x);
                    Matrix::from_fn(x.rows, x.columns, |i, j| x.at(i, j).max(0.0))
                }
                Step::Add(a, b) => read(a).zip(read(b), |a, b| a + b),
                Step::Mul(a, b) => read(a).zip(read(b), |a, b| a * b),
                Step::MatMul(a, b) => read(a).times(read(b), |sum, _| sum),
                Step::Dense { x, w, b, slope } => read(x).times(read(w), |sum, column| {
                    let y = sum + read(b).at(0, column);
                    if y < 0.0 { y * slope } else { y }
                }),
            });
        }
        results.pop().expect("a program has a step")
    }
}
