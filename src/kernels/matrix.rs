//! Matrix products.
//!
//! Every element is summed in order and without fused multiply-adds, so its bits depend neither on
//! the processor nor on how many rows and columns are computed with it.

use pulp::Arch;

use super::Arithmetic;

/// A tile of sums, which stays in registers.
const ROWS: usize = 4;
const COLUMNS: usize = 16;
/// The steps of the sum that one pass over the tiles takes, so that its operands stay in the cache.
const DEPTH: usize = 256;

/// The rows of the left matrix, the extent that is summed over, and the columns of the right.
pub type Extents = (usize, usize, usize);

/// Adds the product of two row-major matrices, which start their slices, to `sums`.
pub fn multiply<T: Arithmetic>((m, k, n): Extents, a: &[T], b: &[T], sums: &mut [T]) {
    let tiled = m - m % ROWS;
    Arch::new().dispatch(
        #[inline(always)]
        || {
            if tiled > 0 {
                by_tiles((tiled, k, n), a, b, sums);
            }
            by_rows(
                (m - tiled, k, n),
                &a[tiled * k..],
                b,
                &mut sums[tiled * n..],
            );
        },
    );
}

#[inline(always)]
fn by_rows<T: Arithmetic>((m, k, n): Extents, a: &[T], b: &[T], sums: &mut [T]) {
    for step in 0..k {
        for row in 0..m {
            let factor = a[row * k + step];
            for (sum, &other) in sums[row * n..][..n].iter_mut().zip(&b[step * n..]) {
                *sum = sum.plus(factor.times(other));
            }
        }
    }
}

#[inline(always)]
fn by_tiles<T: Arithmetic>((m, k, n): Extents, a: &[T], b: &[T], sums: &mut [T]) {
    let mut panel = vec![[T::ZERO; COLUMNS]; DEPTH.min(k)];
    for first in (0..k).step_by(DEPTH) {
        let panel = &mut panel[..DEPTH.min(k - first)];
        for column in (0..n).step_by(COLUMNS) {
            let width = COLUMNS.min(n - column);
            for (step, line) in panel.iter_mut().enumerate() {
                line[..width].copy_from_slice(&b[(first + step) * n + column..][..width]);
            }
            for row in (0..m).step_by(ROWS) {
                let mut tile = [[T::ZERO; COLUMNS]; ROWS];
                for (own, line) in tile.iter_mut().enumerate() {
                    line[..width].copy_from_slice(&sums[(row + own) * n + column..][..width]);
                }
                let factors =
                    std::array::from_fn(|own| &a[(row + own) * k + first..][..panel.len()]);
                for (own, line) in accumulated(tile, factors, panel).iter().enumerate() {
                    sums[(row + own) * n + column..][..width].copy_from_slice(&line[..width]);
                }
            }
        }
    }
}

#[inline(always)]
fn accumulated<T: Arithmetic>(
    mut tile: [[T; COLUMNS]; ROWS],
    factors: [&[T]; ROWS],
    panel: &[[T; COLUMNS]],
) -> [[T; COLUMNS]; ROWS] {
    for (step, others) in panel.iter().enumerate() {
        for (line, factors) in tile.iter_mut().zip(factors) {
            let factor = factors[step];
            for (sum, &other) in line.iter_mut().zip(others) {
                *sum = sum.plus(factor.times(other));
            }
        }
    }
    tile
}

/// The transpose of a row-major matrix.
pub fn transposed<T: Copy>(matrix: &[T], rows: usize, columns: usize) -> Vec<T> {
    let column = |column| (0..rows).map(move |row| matrix[row * columns + column]);
    (0..columns).flat_map(column).collect()
}
