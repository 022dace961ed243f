//! Convolutions and their transposes.

use super::prelude::*;
use super::window::{Padding, Window, divide_pads, setting};
use crate::kernels::WindowAxis;
use crate::kernels::convolution::{Geometry, convolve, convolve_transposed};
use crate::ops::definition::Count;

pub(super) const FAMILY: &[Definition] = &[
    Definition::new("Conv", |call| convolved_shape(call, "W"), direct)
        .formula(direct_formula)
        .normalize(|call| normalize(call, "W"))
        .safe_if(always_fits)
        .work(Work::Counted(WORK))
        .sums()
        .strict_rank()
        .tacit(&["auto_pad"]),
    Definition::new("ConvTranspose", transposed_shape, transposed)
        .formula(transposed_formula)
        .normalize(normalize_transposed)
        .work(Work::Counted(|call, _, count| {
            Ok(2.0 * count(call.shape(0)?) * count(filter(call)?))
        }))
        .sums()
        .strict_rank()
        .tacit(&["auto_pad"]),
];

pub(super) const WORK: Count = |call, result, count| Ok(2.0 * count(result) * count(filter(call)?));

/// The shape of the weights after their first axis.
fn filter(call: &Call<Fact>) -> Attempt<&[Dim]> {
    call.shape("W")
        .or_else(|_| call.shape("w"))?
        .get(1..)
        .known()
}

fn groups(call: &Call<Fact>) -> Attempt<usize> {
    let groups = call.int("group")?;
    require!(groups >= 1, "`group` cannot be {groups}");
    Ok(groups as usize)
}

/// The window, the shape of the input and that of the weights, whose first extent is in groups.
fn operands<'a>(call: &'a Call<Fact>, weights: &str) -> Attempt<(Window, Vec<Dim>, &'a [Dim])> {
    let weights = call.shape(weights)?;
    let window = Window::of(call, Some(weights))?;
    let groups = groups(call)?;
    require!(
        weights[0]
            .as_usize()
            .is_none_or(|extent| extent % groups == 0),
        "weights of shape {weights:?} do not divide into {groups} groups"
    );
    let input = call
        .shape(0)
        .map_or_else(|_| vec![Dim::UNKNOWN; weights.len()], <[Dim]>::to_vec);
    Ok((window, input, weights))
}

fn with_channels(
    call: &Call<Fact>,
    batch: &Dim,
    channels: Dim,
    spatial: Vec<Dim>,
) -> Attempt<Shapes> {
    if let Ok(bias) = call.shape("B") {
        require!(bias.len() == 1, "`B` must have 1 axis, not {}", bias.len());
        agreed(&bias[0], &channels, "the channels of `B` and of the result")?;
    }
    Ok(vec![[vec![batch.clone(), channels], spatial].concat()])
}

pub(super) fn convolved_shape(call: &Call<Fact>, weights: &str) -> Attempt<Shapes> {
    let (window, input, weights) = operands(call, weights)?;
    agreed(
        &input[1],
        &(&weights[1] * &groups(call)?.into()),
        "the channels of the input and of the weights",
    )?;
    with_channels(
        call,
        &input[0],
        weights[0].clone(),
        window.counts(&input[2..]),
    )
}

/// Inference has checked the extents that are numbers.
fn always_fits(call: &Call<Fact>) -> Attempt<bool> {
    let (input, weights) = (call.shape(0)?, call.shape("W")?);
    let filters = fixed(weights)?[0];
    fixed(&input[1..])?;
    Ok(is_never_empty(&input[1..])
        && is_never_empty(&convolved_shape(call, "W")?[0][1..])
        && filters % groups(call)? == 0
        && (!call.has("B") || call.shape("B")? == [filters.into()]))
}

pub(super) fn normalize(call: &mut Call<Fact>, weights: &str) -> Attempt<()> {
    let (window, input, _) = operands(call, weights)?;
    window.spell_out(call, window.pads(&input[2..]))
}

pub(super) fn geometry(call: &Call<Fact>, weights: &str, out: &Expected) -> Attempt<Geometry> {
    let (window, input, _) = operands(call, weights)?;
    let axes = window.axes(
        &call.extents(0)?[2..],
        &out.shape[2..],
        &window.pads(&input[2..])?,
    );
    grouped(call, call.extents(weights)?, axes)
}

fn grouped(call: &Call<Fact>, weights: &[usize], axes: Vec<WindowAxis>) -> Attempt<Geometry> {
    let (batch, groups) = (call.extents(0)?[0], groups(call)?);
    checked_size(&[batch, groups])?;
    let geometry = Geometry {
        batch,
        groups,
        channels: weights[1],
        filters: weights[0] / groups,
        axes,
    };
    let (plane, taps, windows) = geometry.sizes();
    checked_size(&[plane])?;
    checked_size(&[geometry.channels, taps, windows])?;
    Ok(geometry)
}

/// Adds the bias, if there is one, to each channel.
pub(super) fn add_bias<T: Wide>(
    call: &Call<Fact>,
    out: &Expected,
    mut sums: Vec<T>,
) -> Attempt<Vec<T>> {
    if call.has("B") && !sums.is_empty() {
        let planes = sums.chunks_exact_mut(out.shape[2..].iter().product());
        for (plane, &bias) in planes.zip(call.load::<T>("B")?.iter().cycle()) {
            plane.iter_mut().for_each(|sum| *sum = sum.plus(bias));
        }
    }
    Ok(sums)
}

fn direct(call: &Call<Fact>, out: &Expected) -> Results {
    let geometry = geometry(call, "W", out)?;
    with_float!(out.dtype, T => {
        let sums = convolve::<T>(&geometry, &call.load(0)?, &call.load("W")?);
        out.filled(add_bias(call, out, sums)?)
    })
}

fn direct_formula(algebra: &mut Algebra, call: &Call<Fact>, Typed { out, .. }: &Typed) -> Symbols {
    let (input, weights) = (call.symbols(0)?, call.symbols("W")?);
    let mut factors = vec![Vec::new(); out.shape.iter().product()];
    each_product(&geometry(call, "W", out)?, |source, weight, window| {
        factors[window].extend([source.map_or(Symbol::ZERO, |at| input[at]), weights[weight]]);
    });
    biased(algebra, call, out, &factors)
}

/// Visits each product: its element under the window unless that is padding, its weight, and its window.
fn each_product(geometry: &Geometry, mut visit: impl FnMut(Option<usize>, usize, usize)) {
    let &Geometry {
        batch,
        groups,
        channels,
        filters,
        ..
    } = geometry;
    let ((plane, taps, windows), sources) = (geometry.sizes(), geometry.sources());
    for (part, filter) in (0..batch * groups * filters).map(|at| (at / filters, at % filters)) {
        for channel in 0..channels {
            let weights = ((part % groups * filters + filter) * channels + channel) * taps;
            for (at, source) in sources.iter().enumerate() {
                let source =
                    source.map(|offset| (part * channels + channel) * plane + offset as usize);
                visit(
                    source,
                    weights + at / windows,
                    (part * filters + filter) * windows + at % windows,
                );
            }
        }
    }
}

fn biased(
    algebra: &mut Algebra,
    call: &Call<Fact>,
    out: &Expected,
    factors: &[Vec<Symbol>],
) -> Symbols {
    let bias = call.spread("B", &out.shape[1..2], Symbol::ZERO)?;
    let plane: usize = out.shape[2..].iter().product();
    let sum = |(at, factors): (usize, &Vec<_>)| algebra.dot(factors, bias[at / plane % bias.len()]);
    Ok(factors.iter().enumerate().map(sum).collect())
}

/// The extents of a transposed convolution's result, and the total padding that is cut from each.
fn spread_extents(call: &Call<Fact>, window: &Window, spatial: &[Dim]) -> Attempt<Vec<(Dim, Dim)>> {
    let rank = spatial.len();
    let extra = setting(call, "output_padding", rank, 0)?;
    let wanted = call
        .has("output_shape")
        .then(|| call.dims("output_shape"))
        .transpose()?;
    require!(
        wanted.as_ref().is_none_or(|wanted| wanted.len() >= rank),
        "`output_shape` has too few elements"
    );
    let along = |axis: usize| {
        let stride = Dim::from(window.strides[axis]);
        let full =
            &(&(&spatial[axis] - &1.into()) * &stride) + &(window.reach(axis) + extra[axis]).into();
        let extent = match (&wanted, &window.padding) {
            (Some(wanted), _) => wanted[wanted.len() - rank + axis].clone(),
            (None, Padding::Same { .. }) => (&spatial[axis] * &stride).minimum(&full),
            (None, Padding::Given(pads)) => &full - &(pads[axis] + pads[rank + axis]).into(),
        };
        let cut = (&full - &extent).maximum(&0.into());
        (extent, cut)
    };
    Ok((0..rank).map(along).collect())
}

fn transposed_pads(call: &Call<Fact>, window: &Window, spatial: &[Dim]) -> Attempt<Vec<usize>> {
    let upper = match &window.padding {
        Padding::Given(pads) if !call.has("output_shape") => return Ok(pads.clone()),
        padding => matches!(padding, Padding::Same { upper: true }),
    };
    let totals: Vec<_> = spread_extents(call, window, spatial)?
        .into_iter()
        .map(|axis| axis.1)
        .collect();
    Ok(divide_pads(&fixed(&totals)?, upper))
}

fn transposed_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    let (window, input, weights) = operands(call, "W")?;
    agreed(
        &input[1],
        &weights[0],
        "the channels of the input and of the weights",
    )?;
    let extents = spread_extents(call, &window, &input[2..])?
        .into_iter()
        .map(|axis| axis.0);
    with_channels(
        call,
        &input[0],
        &weights[1] * &groups(call)?.into(),
        extents.collect(),
    )
}

fn normalize_transposed(call: &mut Call<Fact>) -> Attempt<()> {
    let (window, input, _) = operands(call, "W")?;
    call.set_ints(
        "output_padding",
        &setting(call, "output_padding", window.kernel.len(), 0)?,
    );
    let is_free = (!call.has("output_shape")).then_some(()).known();
    window.spell_out(
        call,
        is_free.and_then(|()| transposed_pads(call, &window, &input[2..])),
    )
}

fn transposed_geometry(call: &Call<Fact>, out: &Expected) -> Attempt<Geometry> {
    let (window, input, _) = operands(call, "W")?;
    let pads = transposed_pads(call, &window, &input[2..])?;
    let axes = window.axes(&out.shape[2..], &call.extents(0)?[2..], &pads);
    grouped(call, call.extents("W")?, axes)
}

fn transposed_formula(
    algebra: &mut Algebra,
    call: &Call<Fact>,
    Typed { out, .. }: &Typed,
) -> Symbols {
    let (input, weights) = (call.symbols(0)?, call.symbols("W")?);
    let geometry = transposed_geometry(call, out)?;
    let mut factors = vec![Vec::new(); out.shape.iter().product()];
    each_product(&geometry, |target, weight, window| {
        if let Some(target) = target {
            factors[target].extend([input[window], weights[weight]]);
        }
    });
    // The kernel sums tap by tap, which rounds as no plain product does.
    if !algebra.is_exact() {
        factors
            .iter_mut()
            .for_each(|own| own.push(geometry.filters.into()));
    }
    biased(algebra, call, out, &factors)
}

fn transposed(call: &Call<Fact>, out: &Expected) -> Results {
    let geometry = transposed_geometry(call, out)?;
    with_float!(out.dtype, T => {
        let sums = convolve_transposed::<T>(&geometry, &call.load(0)?, &call.load("W")?);
        out.filled(add_bias(call, out, sums)?)
    })
}
