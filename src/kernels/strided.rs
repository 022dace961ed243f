//! Loops over arrays that are broadcast, transposed or sliced.

/// The distance between neighbours along each axis of a row-major array.
pub fn strides(shape: &[usize]) -> Vec<isize> {
    let mut strides = vec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis] as isize;
    }
    strides
}

/// The strides that read an array of `shape` as if it were broadcast to `rank` axes.
pub fn broadcast_strides(shape: &[usize], rank: usize) -> Vec<isize> {
    let own = strides(shape).into_iter().zip(shape);
    let own = own.map(|(stride, &extent)| if extent == 1 { 0 } else { stride });
    std::iter::repeat_n(0, rank - shape.len())
        .chain(own)
        .collect()
}

/// The numbers of elements before, along and after an axis.
pub fn around(shape: &[usize], axis: usize) -> (usize, usize, usize) {
    let (before, after) = (&shape[..axis], &shape[axis + 1..]);
    (before.iter().product(), shape[axis], after.iter().product())
}

/// The coordinates of an element of a row-major array.
pub fn coordinates(shape: &[usize], mut index: usize) -> Vec<usize> {
    let mut coordinates = vec![0; shape.len()];
    for (coordinate, extent) in coordinates.iter_mut().zip(shape).rev() {
        (*coordinate, index) = (index % extent, index / extent);
    }
    coordinates
}

/// A walk over two arrays in step, in rows that are as long as their strides allow.
struct Rows {
    outer: Vec<(usize, [isize; 2])>,
    length: usize,
    steps: [isize; 2],
}

impl Rows {
    fn new(shape: &[usize], first: &[isize], second: &[isize]) -> Self {
        let mut axes: Vec<(usize, [isize; 2])> = Vec::new();
        for (axis, &extent) in shape.iter().enumerate().filter(|(_, extent)| **extent != 1) {
            let steps = [first[axis], second[axis]];
            match axes.last_mut() {
                Some(last) if last.1 == steps.map(|step| step * extent as isize) => {
                    *last = (last.0 * extent, steps);
                }
                _ => axes.push((extent, steps)),
            }
        }
        let (length, steps) = axes.pop().unwrap_or((1, [1, 1]));
        Self {
            outer: axes,
            length,
            steps,
        }
    }

    /// Gives the offsets at which each row starts.
    fn for_each(&self, start: usize, visit: &mut dyn FnMut(usize, usize)) {
        let rows: usize = self.outer.iter().map(|axis| axis.0).product();
        let mut counters = vec![0; self.outer.len()];
        let mut offsets = [start as isize, 0];
        for _ in 0..if self.length == 0 { 0 } else { rows } {
            visit(offsets[0] as usize, offsets[1] as usize);
            for (counter, &(extent, steps)) in counters.iter_mut().zip(&self.outer).rev() {
                *counter = (*counter + 1) % extent;
                let moves = if *counter == 0 {
                    1 - extent as isize
                } else {
                    1
                };
                offsets = [offsets[0] + moves * steps[0], offsets[1] + moves * steps[1]];
                if *counter != 0 {
                    break;
                }
            }
        }
    }
}

/// Combines two arrays, each given with its shape, that broadcast to `shape`.
pub fn zip<A: Copy, B: Copy, R>(
    (a, a_shape): (&[A], &[usize]),
    (b, b_shape): (&[B], &[usize]),
    shape: &[usize],
    combine: impl Fn(A, B) -> R,
) -> Vec<R> {
    let strides = [a_shape, b_shape].map(|own| broadcast_strides(own, shape.len()));
    let rows = Rows::new(shape, &strides[0], &strides[1]);
    let mut result = Vec::with_capacity(shape.iter().product());
    let length = rows.length;
    rows.for_each(0, &mut |i, j| match rows.steps {
        [0, 0] => result.extend((0..length).map(|_| combine(a[i], b[j]))),
        [0, _] => result.extend(b[j..j + length].iter().map(|&y| combine(a[i], y))),
        [_, 0] => result.extend(a[i..i + length].iter().map(|&x| combine(x, b[j]))),
        _ => result.extend((a[i..i + length].iter().zip(&b[j..])).map(|(&x, &y)| combine(x, y))),
    });
    result
}

/// Copies out the array of `shape` whose elements, `width` bytes each, lie at these strides.
pub fn copy(
    bytes: &[u8],
    width: usize,
    shape: &[usize],
    strides: &[isize],
    start: usize,
) -> Vec<u8> {
    fn copy_elements<const WIDTH: usize>(
        bytes: &[u8],
        rows: &Rows,
        start: usize,
        size: usize,
    ) -> Vec<u8> {
        let elements = bytes.as_chunks::<WIDTH>().0;
        let mut result = Vec::with_capacity(size);
        rows.for_each(start, &mut |first, _| match rows.steps[0] {
            1 => result.extend_from_slice(&elements[first..first + rows.length]),
            step => result.extend(
                (0..rows.length as isize).map(|i| elements[first.wrapping_add_signed(i * step)]),
            ),
        });
        result.into_flattened()
    }
    let copy = match width {
        1 => copy_elements::<1>,
        2 => copy_elements::<2>,
        4 => copy_elements::<4>,
        8 => copy_elements::<8>,
        _ => copy_elements::<16>,
    };
    copy(
        bytes,
        &Rows::new(shape, strides, strides),
        start,
        shape.iter().product(),
    )
}

/// The reverse of [`copy`]: spreads a row-major array over `bytes`, at these strides.
pub fn scatter(
    array: &[u8],
    bytes: &mut [u8],
    width: usize,
    shape: &[usize],
    strides: &[isize],
    start: usize,
) {
    let rows = Rows::new(shape, strides, &self::strides(shape));
    let run = if rows.steps[0] == 1 { rows.length } else { 1 };
    rows.for_each(start, &mut |to, from| {
        let pieces = array[from * width..][..rows.length * width].chunks(run * width);
        for (index, piece) in pieces.enumerate() {
            let at = to.wrapping_add_signed(index as isize * rows.steps[0]);
            bytes[at * width..][..piece.len()].copy_from_slice(piece);
        }
    });
}

/// Picks slices along an axis; `None` picks a slice filled with `fill`, which is one element.
pub fn take(
    bytes: &[u8],
    shape: &[usize],
    axis: usize,
    picks: &[Option<usize>],
    fill: &[u8],
) -> Vec<u8> {
    let (outer, extent, inner) = around(shape, axis);
    let block = inner * fill.len();
    let mut result = Vec::with_capacity(outer * picks.len() * block);
    for group in 0..outer {
        for pick in picks {
            match pick {
                Some(index) => {
                    result.extend_from_slice(&bytes[(group * extent + index) * block..][..block])
                }
                None => result.extend(fill.iter().cycle().take(block)),
            }
        }
    }
    result
}

/// Replaces each line along an axis by `length` elements that `change` appends to a vector.
pub fn map_lines<T: Copy, R: Copy + Default>(
    values: &[T],
    shape: &[usize],
    axis: usize,
    length: usize,
    change: &mut dyn FnMut(&[T], &mut Vec<R>),
) -> Vec<R> {
    let (outer, extent, inner) = around(shape, axis);
    let mut result = vec![R::default(); outer * length * inner];
    let (mut line, mut changed) = (Vec::new(), Vec::new());
    for group in 0..outer {
        for offset in 0..inner {
            line.clear();
            line.extend((0..extent).map(|i| values[(group * extent + i) * inner + offset]));
            change(&line, &mut changed);
            for (i, value) in changed.drain(..).enumerate() {
                result[(group * length + i) * inner + offset] = value;
            }
        }
    }
    result
}
