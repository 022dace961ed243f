//! The vectors that the tuned kernels are written in, and how work reaches them.
//!
//! Whatever takes a [`Simd`] is `inline(always)`: only code inlined into a [`WithSimd`] is compiled
//! for the chosen instruction set. For the same reason, the kernels pass no closures.

use std::mem::MaybeUninit;

use pulp::{Arch, Scalar128b, Simd, WithSimd};
use rayon::prelude::*;

/// The most floats in a vector.
pub const WIDEST: usize = 16;

/// Fewer floats than this are pooled sooner than another thread wakes.
const LEAST_SHARE: usize = 1 << 14;

/// Floats that a kernel is to write, and never reads.
pub type Blank = [MaybeUninit<f32>];

/// What the kernels run on.
#[derive(Clone, Copy, Debug)]
pub struct Processor {
    pub(super) instructions: Arch,
    pub(super) threads: usize,
    pub(super) least_share: usize,
}

impl Processor {
    /// The widest vectors that this machine has. With one thread, no thread pool is touched.
    pub fn new(threads: usize) -> Self {
        Self {
            instructions: Arch::new(),
            threads: threads.max(1),
            least_share: LEAST_SHARE,
        }
    }

    pub(super) fn run(self, kernel: impl WithSimd<Output = ()>) {
        match self.instructions {
            Arch::Scalar => Scalar128b.vectorize(kernel),
            instructions => instructions.dispatch(kernel),
        }
    }

    /// The floats in a vector.
    pub(super) fn lanes(self) -> usize {
        struct Lanes;
        impl WithSimd for Lanes {
            type Output = usize;

            fn with_simd<S: Simd>(self, _: S) -> usize {
                S::F32_LANES.max(Scalar128b::F32_LANES)
            }
        }
        self.instructions.dispatch(Lanes)
    }

    /// How many of `items`, each of which reads `size` floats, one thread takes.
    pub(super) fn share(self, items: usize, size: usize) -> usize {
        (items.div_ceil(self.threads)).max(self.least_share.div_ceil(size.max(1)))
    }

    /// Does the work on each share, on rayon's current pool if there are several.
    pub(super) fn each<T: Send>(self, shares: impl Iterator<Item = T>, work: impl Fn(T) + Sync) {
        match self.threads == 1 || shares.size_hint().1 == Some(1) {
            true => shares.for_each(work),
            false => shares.collect::<Vec<_>>().into_par_iter().for_each(&work),
        }
    }

    pub(super) fn run_all<K: WithSimd<Output = ()> + Send>(self, kernels: impl Iterator<Item = K>) {
        self.each(kernels, |kernel| self.run(kernel));
    }
}

/// A way to reduce many floats to one.
pub trait Reduce: Send + Sync + 'static {
    const IDENTITY: f32;
    const IS_SUM: bool;

    fn one(total: f32, x: f32) -> f32;
    fn lanes<S: Simd>(simd: S, total: S::f32s, x: S::f32s) -> S::f32s;
    fn across<S: Simd>(simd: S, totals: S::f32s) -> f32;
}

pub struct Sum;

/// The maximum, which is NaN if any element is.
pub struct Max;

impl Reduce for Sum {
    const IDENTITY: f32 = 0.0;
    const IS_SUM: bool = true;

    #[inline(always)]
    fn one(total: f32, x: f32) -> f32 {
        total + x
    }

    #[inline(always)]
    fn lanes<S: Simd>(simd: S, total: S::f32s, x: S::f32s) -> S::f32s {
        simd.add_f32s(total, x)
    }

    #[inline(always)]
    fn across<S: Simd>(simd: S, totals: S::f32s) -> f32 {
        simd.reduce_sum_f32s(totals)
    }
}

impl Reduce for Max {
    const IDENTITY: f32 = f32::NEG_INFINITY;
    const IS_SUM: bool = false;

    #[inline(always)]
    fn one(total: f32, x: f32) -> f32 {
        if x > total || x.is_nan() { x } else { total }
    }

    #[inline(always)]
    fn lanes<S: Simd>(simd: S, total: S::f32s, x: S::f32s) -> S::f32s {
        // Given a NaN, the x86 instruction returns its second operand.
        let larger = match cfg!(target_arch = "x86_64") && S::F32_LANES >= 8 {
            true => simd.max_f32s(x, total),
            false => simd.select_f32s(simd.greater_than_f32s(x, total), x, total),
        };
        simd.select_f32s(simd.equal_f32s(x, x), larger, x)
    }

    #[inline(always)]
    fn across<S: Simd>(simd: S, totals: S::f32s) -> f32 {
        let is_nan = simd.not_m32s(simd.equal_f32s(totals, totals));
        match simd.first_true_m32s(is_nan) < S::F32_LANES {
            true => f32::NAN,
            false => simd.reduce_max_f32s(totals),
        }
    }
}

/// The vector that starts at `at`.
///
/// # Safety
///
/// All of it must lie within `floats`. Checking each vector makes the kernels several times slower.
#[inline(always)]
pub unsafe fn load<S: Simd>(floats: &[f32], at: usize) -> S::f32s {
    debug_assert!(at + S::F32_LANES <= floats.len());
    // SAFETY: the caller has checked the bounds, and any bits make a vector.
    unsafe { floats.as_ptr().add(at).cast::<S::f32s>().read_unaligned() }
}

/// The vector that starts at `at`. Lanes past the end of `floats` hold zero.
#[inline(always)]
pub fn load_available<S: Simd>(floats: &[f32], at: usize) -> S::f32s {
    #[cold]
    fn padded(rest: &[f32]) -> [f32; WIDEST] {
        std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0.0))
    }
    match floats.get(at..at + S::F32_LANES) {
        Some(lanes) => bytemuck::pod_read_unaligned(bytemuck::cast_slice(lanes)),
        None => bytemuck::pod_read_unaligned(bytemuck::cast_slice(
            &padded(&floats[at..])[..S::F32_LANES],
        )),
    }
}

/// Hints that the float at `at`, which may lie outside `floats`, will soon be used.
#[inline(always)]
pub fn prefetch<T>(floats: &[T], at: usize) {
    let _address = floats.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it faults on no address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

/// Writes a vector at `at`. `T` is `f32`, or the element of a [`Blank`].
///
/// # Safety
///
/// All of it must lie within `floats`.
#[inline(always)]
pub unsafe fn store<S: Simd, T>(floats: &mut [T], at: usize, vector: S::f32s) {
    debug_assert!(at + S::F32_LANES <= floats.len() && size_of::<T>() == size_of::<f32>());
    // SAFETY: the caller has checked the bounds.
    unsafe {
        floats
            .as_mut_ptr()
            .add(at)
            .cast::<S::f32s>()
            .write_unaligned(vector)
    }
}

/// Writes as much of a vector at `at` as `floats` has room for.
#[inline(always)]
pub fn store_available<S: Simd>(floats: &mut Blank, at: usize, vector: S::f32s) {
    #[cold]
    fn partly(rest: &mut Blank, lanes: &[f32]) {
        rest.write_copy_of_slice(&lanes[..rest.len()]);
    }
    match floats.get_mut(at..at + S::F32_LANES) {
        // SAFETY: the slice is one vector long.
        Some(lanes) => unsafe { store::<S, _>(lanes, 0, vector) },
        None => partly(&mut floats[at..], as_floats::<S>(&{ vector })),
    }
}

/// The `length` floats from `before` ahead of `start`. Where they overhang `floats`, they are a copy with zeros there.
#[inline(always)]
pub fn with_margins<'a>(
    floats: &'a [f32],
    start: usize,
    before: usize,
    length: usize,
    spare: &'a mut Vec<f32>,
) -> &'a [f32] {
    #[cold]
    fn copy<'a>(
        present: &[f32],
        missing: usize,
        length: usize,
        spare: &'a mut Vec<f32>,
    ) -> &'a [f32] {
        spare.clear();
        spare.resize(missing, 0.0);
        spare.extend_from_slice(&present[..present.len().min(length)]);
        spare.resize(length, 0.0);
        spare
    }
    let (rest, missing) = (
        &floats[start.saturating_sub(before)..],
        before.saturating_sub(start),
    );
    match rest.get(..length) {
        Some(whole) if missing == 0 => whole,
        _ => copy(rest, missing, length, spare),
    }
}

/// Lets a kernel write to floats that already have values.
pub fn as_blank(floats: &mut [f32]) -> &mut Blank {
    // SAFETY: the layouts are the same, and the kernels write nothing but floats.
    unsafe { &mut *(std::ptr::from_mut(floats) as *mut Blank) }
}

#[inline(always)]
pub fn as_floats<S: Simd>(vector: &S::f32s) -> &[f32] {
    bytemuck::cast_slice(std::slice::from_ref(vector))
}

/// A mask of the first `count` lanes.
#[inline(always)]
pub fn first_lanes<S: Simd>(simd: S, count: usize) -> S::m32s {
    simd.mask_between_m32s(0, count as u32).mask()
}

/// A mask of the lanes whose `places` are among the `count` whole numbers from `first`.
#[inline(always)]
pub fn mask<S: Simd>(simd: S, places: &[f32], first: f32, count: usize) -> S::m32s {
    let places = simd.sub_f32s(load_available::<S>(places, 0), simd.splat_f32s(first));
    let is_reached = simd.greater_than_or_equal_f32s(places, simd.splat_f32s(0.0));
    simd.and_m32s(
        is_reached,
        simd.less_than_f32s(places, simd.splat_f32s(count as f32)),
    )
}

/// The vector that starts one lane into two vectors laid end to end.
#[inline(always)]
pub fn shifted<S: Simd>(pair: [S::f32s; 2]) -> S::f32s {
    let (lanes, mut picked) = (bytemuck::cast_slice::<_, f32>(&pair), pair[0]);
    let places: &mut [f32] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut picked));
    for (lane, place) in places.iter_mut().enumerate() {
        *place = lanes[lane + 1];
    }
    picked
}

/// Every other group of `group` lanes, from the group `first`, of two vectors laid end to end.
#[inline(always)]
pub fn alternate<S: Simd>(pair: [S::f32s; 2], group: usize, first: usize) -> S::f32s {
    let (lanes, mut picked) = (bytemuck::cast_slice::<_, f32>(&pair), pair[0]);
    let places: &mut [f32] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut picked));
    for (lane, place) in places.iter_mut().enumerate() {
        *place = lanes[(lane / group * 2 + first) * group + lane % group];
    }
    picked
}

/// Reduces `count` vectors, at least one, of which the first is at `at`.
///
/// # Safety
///
/// All must lie within `floats`.
#[inline(always)]
pub unsafe fn reduce<R: Reduce, S: Simd>(
    simd: S,
    floats: &[f32],
    at: usize,
    count: usize,
    apart: usize,
) -> S::f32s {
    // SAFETY: the caller has checked the bounds.
    unsafe {
        let mut total = load::<S>(floats, at);
        for tap in 1..count {
            total = R::lanes(simd, total, load::<S>(floats, at + tap * apart));
        }
        total
    }
}
