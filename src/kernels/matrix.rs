//! Matrix products.
//!
//! Every element is summed in order and without fused multiply-adds, so its bits depend neither on
//! the processor nor on how many rows and columns are computed with it.

use pulp::Arch;

use super::Arithmetic;

/// The terms that a sum takes while it is in a register.
const STEPS: usize = 8;
/// A block of sums that stays in the cache, together with its terms.
const ROWS: usize = 128;
const COLUMNS: usize = 512;

/// The rows of the left matrix, the extent that is summed over, and the columns of the right.
pub type Extents = (usize, usize, usize);

/// Adds the product of two row-major matrices, which start their slices, to `sums`.
pub fn multiply<T: Arithmetic>((m, k, n): Extents, a: &[T], b: &[T], sums: &mut [T]) {
    Arch::new().dispatch(
        #[inline(always)]
        || {
            for column in (0..n).step_by(COLUMNS) {
                for row in (0..m).step_by(ROWS) {
                    let block = Block {
                        height: ROWS.min(m - row),
                        width: COLUMNS.min(n - column),
                        strides: (k, n),
                    };
                    let sums = &mut sums[row * n + column..];
                    let terms = |step: usize| (&a[row * k + step..], &b[step * n + column..]);
                    let whole = k - k % STEPS;
                    for step in (0..whole).step_by(STEPS) {
                        block.add::<T, STEPS>(terms(step), sums);
                    }
                    for step in whole..k {
                        block.add::<T, 1>(terms(step), sums);
                    }
                }
            }
        },
    );
}

struct Block {
    height: usize,
    width: usize,
    /// The length of a row of the left matrix, and of the right.
    strides: (usize, usize),
}

impl Block {
    /// Adds `N` terms to each sum. The innermost loop but one is what the compiler vectorizes.
    #[inline(always)]
    fn add<T: Arithmetic, const N: usize>(&self, (a, b): (&[T], &[T]), sums: &mut [T]) {
        let (width, (k, n)) = (self.width, self.strides);
        let lines: [&[T]; N] = std::array::from_fn(|step| &b[step * n..][..width]);
        for row in 0..self.height {
            let factors: [T; N] = std::array::from_fn(|step| a[row * k + step]);
            for (column, sum) in sums[row * n..][..width].iter_mut().enumerate() {
                // Whether `zip` is inlined depends on how the crate falls into codegen units.
                for step in 0..N {
                    *sum = sum.plus(factors[step].times(lines[step][column]));
                }
            }
        }
    }
}

/// The transpose of a row-major matrix.
pub fn transposed<T: Copy>(matrix: &[T], rows: usize, columns: usize) -> Vec<T> {
    let column = |column| (0..rows).map(move |row| matrix[row * columns + column]);
    (0..columns).flat_map(column).collect()
}
