//! Holds every tuned path to a plain one, on each instruction set that the machine has.

use fastrand::Rng;
use pulp::Arch;

use super::ncnn::{Image, PadMode, Pooling, Region, Slide};
use super::tuned::{Processor, Reduction};
use super::{Windows, reference};
use crate::kernels::WindowAxis;

const REDUCTIONS: [Reduction; 2] = [Reduction::Max, Reduction::Average];
const PAD_MODES: [PadMode; 4] = [
    PadMode::Full,
    PadMode::Valid,
    PadMode::SameUpper,
    PadMode::SameLower,
];

/// Each instruction set, alone and with work cut into as many as three shares.
fn processors() -> Vec<Processor> {
    let sets = [
        Some(Arch::Scalar),
        Some(Arch::new()),
        #[cfg(target_arch = "x86_64")]
        pulp::x86::V3::try_new().map(Arch::V3),
    ];
    let on = |instructions| {
        [1, 3].map(|threads| Processor {
            instructions,
            threads,
            least_share: 1,
        })
    };
    sets.into_iter().flatten().flat_map(on).collect()
}

/// Numbers in -1..1. One input in four also has a few that are not finite.
fn floats(random: &mut Rng, count: usize) -> Vec<f32> {
    let mut floats: Vec<_> = (0..count).map(|_| random.f32() * 2.0 - 1.0).collect();
    if random.u8(..4) == 0 {
        for special in [f32::NAN, f32::INFINITY] {
            floats[random.usize(..count)] = special;
        }
    }
    floats
}

fn widened(floats: &[f32]) -> Vec<f64> {
    floats.iter().copied().map(f64::from).collect()
}

/// Maxima must be equal, and averages nearly so.
#[track_caller]
fn assert_agree(
    reduction: Reduction,
    actual: &[f32],
    expected: &[f64],
    case: impl std::fmt::Debug,
) {
    assert_eq!(actual.len(), expected.len(), "{case:?}");
    let tolerance = if reduction == Reduction::Max {
        0.0
    } else {
        2e-6
    };
    for (index, (a, &b)) in widened(actual).into_iter().zip(expected).enumerate() {
        let agree = a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= tolerance;
        assert!(
            agree,
            "{reduction:?}: element {index} is {a}, not {b}, in {case:?}"
        );
    }
}

/// An axis on which every window has a tap on the input. The last may overhang the padding.
fn random_axis(
    random: &mut Rng,
    longest: usize,
    common: Option<(usize, usize, usize)>,
) -> WindowAxis {
    loop {
        let any = (random.usize(1..9), random.usize(1..5), random.usize(..4));
        let (kernel, stride, pad_before) = common.unwrap_or(any);
        let (dilation, pad_after) = match common {
            Some(_) => (1, pad_before),
            None => ([1, 1, 2, 3][random.usize(..4)], random.usize(..4)),
        };
        let input = random.usize(1..=longest);
        let Some(slack) = (pad_before + input + pad_after).checked_sub((kernel - 1) * dilation + 1)
        else {
            continue;
        };
        let output = 1 + if random.bool() {
            slack / stride
        } else {
            slack.div_ceil(stride)
        };
        let axis = WindowAxis {
            input,
            output,
            kernel,
            stride,
            dilation,
            pad_before,
            pad_after,
        };
        if (0..output).all(|window| !axis.taps_on_input(window).is_empty()) {
            return axis;
        }
    }
}

#[test]
fn windows_agree_with_the_reference() {
    let common = [
        (2, 2, 0),
        (3, 2, 1),
        (3, 2, 0),
        (3, 1, 1),
        (5, 1, 2),
        (7, 1, 3),
        (2, 2, 1),
    ];
    for seed in 0..600 {
        let random = &mut Rng::with_seed(seed);
        let common = common.get(random.usize(..2 * common.len())).copied();
        let longest = [&[150][..], &[12, 75], &[9, 18], &[60, 60], &[5, 6, 20]][random.usize(..5)];
        let axes: Vec<_> = longest
            .iter()
            .map(|&longest| random_axis(random, longest, common))
            .collect();
        let (planes, count_pads) = (random.usize(1..5), random.bool());
        let input = floats(
            random,
            planes * axes.iter().map(|axis| axis.input).product::<usize>(),
        );
        let windows: Vec<_> = axes
            .iter()
            .map(|axis| Windows::sliding(axis, count_pads))
            .collect();
        let peaks = reference::max(&widened(&input), planes, &axes);
        let expected = [
            peaks.iter().map(|peak| peak.0).collect(),
            reference::average(&widened(&input), planes, &axes, count_pads),
        ];
        for processor in processors() {
            for (reduction, expected) in REDUCTIONS.into_iter().zip(&expected) {
                let actual = processor.pool(reduction, &input, &windows);
                assert_agree(reduction, &actual, expected, (seed, processor, &axes));
            }
        }
    }
}

#[test]
fn whole_planes_agree_with_the_reference() {
    for size in (1..140).chain([16_384, 16_385, 40_001]) {
        let random = &mut Rng::with_seed(size as u64);
        let planes = random.usize(1..if size < 140 { 40 } else { 4 });
        let input = floats(random, planes * size);
        let (means, peaks) = reference::average_and_max(&widened(&input), (planes, size, 1));
        for processor in processors() {
            let both = processor.global_average_and_max(&input, size);
            let (fused_means, fused_peaks) = both.split_at(planes);
            for (reduction, fused, expected) in [
                (Reduction::Average, fused_means, &means),
                (Reduction::Max, fused_peaks, &peaks),
            ] {
                assert_agree(reduction, fused, expected, (size, processor));
                assert_agree(
                    reduction,
                    &processor.global(reduction, &input, size),
                    expected,
                    (size, processor),
                );
            }
        }
    }
}

#[test]
fn channels_agree_with_the_reference() {
    for inner in (1..70).chain([2048, 2049, 4200]) {
        let random = &mut Rng::with_seed(inner as u64);
        let sizes = (random.usize(1..3), random.usize(1..14), inner);
        let input = floats(random, sizes.0 * sizes.1 * inner);
        let (means, peaks) = reference::average_and_max(&widened(&input), sizes);
        for processor in processors() {
            let actual = processor.average_and_max(&input, sizes);
            let half = |first| {
                actual
                    .chunks(inner)
                    .skip(first)
                    .step_by(2)
                    .collect::<Vec<_>>()
                    .concat()
            };
            assert_agree(Reduction::Average, &half(0), &means, (sizes, processor));
            assert_agree(Reduction::Max, &half(1), &peaks, (sizes, processor));
        }
    }
}

#[test]
fn a_mean_of_many_keeps_its_precision() {
    let input = vec![0.1; 1 << 22];
    for processor in processors() {
        let mean = processor.global(Reduction::Average, &input, input.len());
        assert_agree(Reduction::Average, &mean, &[0.1], processor);
    }
}

/// Checks a layer on a planar input against `expected`, in every layout that its channels allow.
#[track_caller]
fn assert_pools(pooling: Pooling, planar: Image, input: &[f32], expected: &[f64]) {
    let elements = |image: Image| {
        let plane = move |c| {
            (0..image.height * image.width)
                .map(move |at| image.index(c, at / image.width, at % image.width))
        };
        (0..image.channels).flat_map(plane)
    };
    let packs = [1, 4, 8, 16]
        .into_iter()
        .filter(|pack| planar.channels.is_multiple_of(*pack));
    let packed =
        packs.map(|pack| Image::packed(planar.channels, planar.height, planar.width, pack));
    for image in packed.chain([planar]) {
        let mut stored = vec![f32::NAN; image.floats()];
        elements(image)
            .zip(input)
            .for_each(|(index, &x)| stored[index] = x);
        let result = pooling.output(image).unwrap();
        for processor in processors() {
            let mut output = vec![7.0; result.floats()];
            pooling
                .run_on(processor, image, &stored, &mut output)
                .unwrap();
            let actual: Vec<_> = elements(result).map(|index| output[index]).collect();
            assert_agree(
                pooling.reduction,
                &actual,
                expected,
                (pooling, image, processor),
            );
        }
    }
}

#[test]
fn ncnn_layouts_agree_with_the_reference() {
    let mut accepted = 0;
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        let mut slide = || Slide {
            kernel: random.usize(1..6),
            stride: random.usize(1..4),
            pad_before: random.usize(..8).saturating_sub(4),
            pad_after: random.usize(..8).saturating_sub(4),
        };
        let (rows, columns) = (slide(), slide());
        let region = match random.u8(..8) {
            0 => Region::Global,
            1 => Region::Adaptive {
                height: random.usize(1..7),
                width: random.usize(1..12),
            },
            _ => Region::Sliding {
                rows,
                columns,
                pad_mode: PAD_MODES[random.usize(..4)],
                count_pads: random.bool(),
            },
        };
        let pooling = Pooling {
            reduction: REDUCTIONS[random.usize(..2)],
            region,
        };
        let image = Image::planar(
            [3, 16, 32][random.usize(..3)],
            random.usize(1..6),
            random.usize(1..22),
        );
        if pooling.output(image).is_ok() {
            let input = floats(random, image.floats());
            assert_pools(
                pooling,
                image,
                &input,
                &pooling.reference(image, &widened(&input)).unwrap(),
            );
            accepted += 1;
        }
    }
    assert!(accepted > 300);
}

/// What ncnn gives for the numbers from 1, row by row.
#[test]
fn ncnn_vectors() {
    use PadMode::{Full, SameLower, SameUpper, Valid};
    let (min, nan) = (f64::from(f32::MIN), f64::NAN);
    let (max, skipping, counting) = (
        (Reduction::Max, false),
        (Reduction::Average, false),
        (Reduction::Average, true),
    );
    let slide = |kernel, stride, pad| Slide {
        kernel,
        stride,
        pad_before: pad,
        pad_after: pad,
    };
    let sliding = |(reduction, count_pads), rows, columns, pad_mode| Pooling {
        reduction,
        region: Region::Sliding {
            rows,
            columns,
            pad_mode,
            count_pads,
        },
    };
    let row = |kind, kernel, pad, mode| sliding(kind, slide(1, 1, 0), slide(kernel, 2, pad), mode);
    let square = |kind| sliding(kind, slide(2, 2, 0), slide(2, 2, 0), Full);
    let over = |(reduction, _), region| Pooling { reduction, region };
    let three = Region::Adaptive {
        height: 1,
        width: 3,
    };
    let cases: [(_, _, &[f64]); _] = [
        (row(max, 2, 0, Valid), (1, 5), &[2., 4.]),
        (row(max, 2, 0, Full), (1, 5), &[2., 4., 5.]),
        (row(skipping, 2, 0, Full), (1, 5), &[1.5, 3.5, 5.]),
        (row(counting, 2, 0, Full), (1, 5), &[1.5, 3.5, 2.5]),
        (row(skipping, 3, 1, Full), (1, 6), &[1.5, 3., 5., 6.]),
        (row(counting, 3, 1, Full), (1, 6), &[1., 3., 5., 2.]),
        (row(max, 2, 1, Full), (1, 5), &[1., 3., 5., min]),
        (row(skipping, 2, 1, Full), (1, 5), &[1., 2.5, 4.5, nan]),
        (row(counting, 2, 1, Full), (1, 5), &[0.5, 2.5, 4.5, 0.]),
        (row(skipping, 2, 0, SameUpper), (1, 5), &[1.5, 3.5, 2.5]),
        (row(skipping, 2, 0, SameLower), (1, 5), &[0.5, 2.5, 4.5]),
        (row(max, 2, 0, SameLower), (1, 5), &[1., 3., 5.]),
        (row(max, 3, 0, Full), (1, 2), &[2., min]),
        (square(max), (3, 3), &[5., 6., 8., 9.]),
        (square(skipping), (3, 3), &[3., 4.5, 7.5, 9.]),
        (square(counting), (3, 3), &[3., 2.25, 3.75, 2.25]),
        (over(skipping, three), (1, 5), &[1.5, 3., 4.5]),
        (over(max, three), (1, 5), &[2., 4., 5.]),
        (over(skipping, three), (1, 2), &[1., 1.5, 2.]),
        (over(skipping, Region::Global), (2, 2), &[2.5]),
        (over(max, Region::Global), (2, 2), &[4.]),
    ];
    for (pooling, (height, width), expected) in cases {
        let (image, expected) = (Image::planar(16, height, width), expected.repeat(16));
        let input = (1..=height * width)
            .map(|x| x as f32)
            .collect::<Vec<_>>()
            .repeat(16);
        let plain = pooling.reference(image, &widened(&input)).unwrap();
        assert_eq!(format!("{plain:?}"), format!("{expected:?}"), "{pooling:?}");
        assert_pools(pooling, image, &input, &expected);
    }
    let padded = sliding(max, slide(1, 1, 0), slide(3, 1, 1), Valid);
    assert_pools(
        padded,
        Image::planar(1, 1, 3),
        &[-1., -2., -3.],
        &[-1., -1., -2.],
    );
}

#[test]
fn ncnn_refuses_what_it_cannot_pool() {
    let valid = |kernel, stride| {
        let slide = Slide {
            kernel,
            stride,
            pad_before: 0,
            pad_after: 0,
        };
        Region::Sliding {
            rows: slide,
            columns: slide,
            pad_mode: PadMode::Valid,
            count_pads: false,
        }
    };
    let image = Image::planar(4, 2, 2);
    let cases = [
        (valid(3, 1), image, "a window of 3 does not fit"),
        (valid(0, 1), image, "a kernel's extent must be"),
        (valid(1, 0), image, "a stride must be"),
        (valid(1, 1), image, "the output must have 16 floats, not 4"),
        (
            Region::Adaptive {
                height: 0,
                width: 1,
            },
            image,
            "`out_h` must be",
        ),
        (
            Region::Global,
            Image::packed(4, 2, 2, 8),
            "4 channels cannot be packed",
        ),
        (
            Region::Global,
            Image::packed(4, 2, 2, 0),
            "the pack must be",
        ),
        (Region::Global, Image::planar(4, 0, 2), "the height must be"),
        (
            Region::Global,
            Image::planar(usize::MAX, 2, 2),
            "the input must have",
        ),
    ];
    for (region, image, message) in cases {
        let pooling = Pooling {
            reduction: Reduction::Max,
            region,
        };
        let error = pooling
            .run(image, &[0.0; 16], &mut [0.0; 4], 1)
            .unwrap_err();
        assert!(error.message().contains(message), "{error}");
    }
}
