//! Random expressions must say of their symbols only what holds for each value of them.

use fastrand::Rng;

use super::Dim;

/// An expression over `a` and `b`, and its value where they are `sizes`. `None` if it divides by zero.
fn expression(random: &mut Rng, depth: usize, sizes: [i64; 2]) -> Option<(Dim, i64)> {
    if depth == 0 || random.usize(..5) == 0 {
        let number = random.i64(-3..7);
        let leaves = [
            ("a".into(), sizes[0]),
            ("b".into(), sizes[1]),
            (number.into(), number),
        ];
        return random.choice(leaves);
    }
    let (a, x) = expression(random, depth - 1, sizes)?;
    let (b, y) = expression(random, depth - 1, sizes)?;
    let quotient = (y != 0).then(|| x as f64 / y as f64);
    Some(match random.usize(..9) {
        0 => (&a + &b, x + y),
        1 => (&a - &b, x - y),
        2 => (&a * &b, x * y),
        3 => (a.minimum(&b), x.min(y)),
        4 => (a.maximum(&b), x.max(y)),
        5 => (a.div_floor(&b), quotient?.floor() as i64),
        6 => (a.div_ceil(&b), quotient?.ceil() as i64),
        7 => (a.div_trunc(&b), quotient? as i64),
        _ => (a.rem_floor(&b), x - quotient?.floor() as i64 * y),
    })
}

#[test]
fn forms_bounds_and_comparisons_agree_with_numbers() {
    let mut known = 0;
    for seed in 0..6_000 {
        let mut random = Rng::with_seed(seed);
        let sizes = [random.i64(0..9), random.i64(0..9)];
        let mut next = || expression(&mut random, 3, sizes);
        let (Some((a, x)), Some((b, y))) = (next(), next()) else {
            continue;
        };
        let size = |name: Option<&str>| Some(sizes[usize::from(name == Some("b"))].into());
        let (value, (low, high)) = (a.substitute(&size).as_i64(), a.bounds());
        let case = format!("seed {seed}: {a} and {b} at {sizes:?}");
        assert!(value.is_none_or(|value| value == x), "{case}");
        assert!((low..=high).contains(&x.into()), "{case}");
        assert!(a.equals(&b).is_none_or(|holds| holds == (x == y)), "{case}");
        assert!(
            a.at_most(&b).is_none_or(|holds| holds == (x <= y)),
            "{case}"
        );
        known += usize::from(value.is_some());
    }
    assert!(known > 3_000, "only {known} expressions had a value");
}
