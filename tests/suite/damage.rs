//! The project's own cases, damaged at random, and the inputs with which fuzzing has found faults.

use std::fs;

use fastrand::Rng;
use tensor_rewrite::{Graph, RuleSet};

use crate::command::repository;
use crate::readers;

/// Numbers at which arithmetic on sizes and axes goes wrong.
const EXTREMES: &[&str] = &[
    "0",
    "1",
    "-1",
    "-9",
    "65",
    "2147483648",
    "1000000000000",
    "9223372036854775807",
    "-9223372036854775808",
];

/// The text of each case in a `.cases` file.
fn cases_in(path: &str) -> Vec<String> {
    let file = fs::read_to_string(repository(path)).unwrap();
    let text = |case: &str| case.split_once('\n').unwrap().1.to_owned();
    file.split("\n=== ").skip(1).map(text).collect()
}

fn graphs() -> Vec<String> {
    let mut cases = cases_in("tests/traps.cases");
    cases.retain(|case| !case.contains("---\n"));
    cases
}

/// The text with one number made extreme, or one word replaced by another of its words.
fn damaged(text: &str, dice: &mut Rng) -> String {
    let is_word = |a: &u8, b: &u8| [a, b].iter().all(|c| c.is_ascii_alphanumeric());
    let mut words: Vec<_> = text.as_bytes().chunk_by(is_word).collect();
    let places = (0..words.len()).filter(|&place| words[place][0].is_ascii_alphanumeric());
    let places: Vec<_> = places.collect();
    let place = *dice.choice(&places).unwrap();
    let kind = |word: &[u8]| (word[0].is_ascii_digit(), word[0].is_ascii_uppercase());
    let mut alike: Vec<_> = places.iter().map(|&other| words[other]).collect();
    alike.retain(|word| kind(word) == kind(words[place]));
    if words[place][0].is_ascii_digit() {
        alike = EXTREMES.iter().map(|number| number.as_bytes()).collect();
    }
    words[place] = dice.choice(alike).unwrap();
    String::from_utf8(words.concat()).unwrap()
}

/// Feeds a reader `count` inputs, of which some must get through it and some be refused.
fn feed(reader: fn(&[u8]) -> bool, count: u64, input: impl Fn(&mut Rng) -> Vec<u8>) {
    let gets_through = |&seed: &u64| {
        let bytes = input(&mut Rng::with_seed(seed));
        let outcome = std::panic::catch_unwind(|| reader(&bytes));
        outcome.unwrap_or_else(|_| panic!("seed {seed}:\n{}", String::from_utf8_lossy(&bytes)))
    };
    let count = std::env::var("DAMAGED").map_or(count, |count| count.parse().unwrap());
    let through = (0..count).filter(gets_through).count() as u64;
    assert!(
        (count / 10..count).contains(&through),
        "{through} of {count}"
    );
}

#[test]
fn damaged_graph_text_is_optimized_or_refused() {
    let graphs = graphs();
    feed(readers::model, 600, |dice| {
        damaged(dice.choice(&graphs).unwrap(), dice).into()
    });
}

#[test]
fn damaged_onnx_is_optimized_or_refused() {
    let rules = RuleSet::standard().unwrap();
    let encode = |text: &String| Graph::from_text("g", text, &rules)?.to_onnx();
    let models: Vec<_> = graphs().iter().map(|text| encode(text).unwrap()).collect();
    feed(readers::model, 1000, |dice| {
        let mut bytes = dice.choice(&models).unwrap().clone();
        let place = dice.usize(..bytes.len());
        bytes[place] ^= 1 << dice.u8(..8);
        bytes
    });
}

#[test]
fn damaged_rules_are_applied_or_refused() {
    let mut cases = cases_in("tests/rewrites/language.cases");
    cases.retain(|case| case.trim_start().contains("\n---\n"));
    feed(readers::rules, 600, |dice| {
        let (rules, graph) = dice.choice(&cases).unwrap().split_once("---\n").unwrap();
        format!("{}---\n{graph}", damaged(rules, dice)).into()
    });
}

#[test]
fn what_fuzzing_has_found_stays_fixed() {
    for case in cases_in("tests/fuzzed.cases") {
        let reader = match case.contains("\n---\n") {
            true => readers::rules,
            false => readers::model,
        };
        assert!(reader(case.as_bytes()), "{case}");
    }
}
