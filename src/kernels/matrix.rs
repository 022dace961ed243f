//! Matrix products.

use super::Arithmetic;

/// Up to this many multiplications, a product is summed in order, whatever the processor.
const LARGEST_PLAIN: usize = 1 << 18;

/// The rows of the left matrix, the extent that is summed over, and the columns of the right.
pub type Extents = (usize, usize, usize);

/// An element that matrices can be made of.
pub trait Product: Arithmetic {
    /// Like [`multiply`], in whatever order is fastest.
    fn multiply_large(extents: Extents, a: &[Self], b: &[Self], sums: &mut [Self]) {
        multiply_in_order(extents, a, b, sums);
    }
}

impl Product for i64 {}
impl Product for u64 {}

macro_rules! tuned_product {
    ($rust:ty, $gemm:path) => {
        impl Product for $rust {
            fn multiply_large((m, k, n): Extents, a: &[Self], b: &[Self], sums: &mut [Self]) {
                let (a, b, sums) = (&a[..m * k], &b[..k * n], &mut sums[..m * n]);
                let (a, b, c) = (a.as_ptr(), b.as_ptr(), sums.as_mut_ptr());
                // SAFETY: each slice was just cut to the size of its row-major matrix.
                unsafe {
                    $gemm(
                        m, k, n, 1.0, a, k as isize, 1, b, n as isize, 1, 1.0, c, n as isize, 1,
                    );
                }
            }
        }
    };
}
tuned_product!(f32, matrixmultiply::sgemm);
tuned_product!(f64, matrixmultiply::dgemm);

/// Adds the product of two row-major matrices, which start their slices, to `sums`.
pub fn multiply<T: Product>((m, k, n): Extents, a: &[T], b: &[T], sums: &mut [T]) {
    if m == 1 || m * k * n <= LARGEST_PLAIN {
        multiply_in_order((m, k, n), a, b, sums);
    } else {
        T::multiply_large((m, k, n), a, b, sums);
    }
}

fn multiply_in_order<T: Arithmetic>((m, k, n): Extents, a: &[T], b: &[T], sums: &mut [T]) {
    for row in 0..m {
        for (step, &factor) in a[row * k..][..k].iter().enumerate() {
            for (sum, &other) in sums[row * n..][..n].iter_mut().zip(&b[step * n..]) {
                *sum = sum.plus(factor.times(other));
            }
        }
    }
}

/// The transpose of a row-major matrix.
pub fn transposed<T: Copy>(matrix: &[T], rows: usize, columns: usize) -> Vec<T> {
    let column = |column| (0..rows).map(move |row| matrix[row * columns + column]);
    (0..columns).flat_map(column).collect()
}
