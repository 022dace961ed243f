//! An inspection as text that fits one screen.

use std::cmp::Reverse;
use std::fmt;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Inspection, Port};
use crate::error::counted;
use crate::formats::text::printable;
use crate::report::Amount;

/// The most rows of inputs or outputs, of element types, and of operators.
const PORTS: usize = 5;
const TYPES: usize = 4;
const OPERATORS: usize = 10;
/// The most columns of a line, of a heading, of a value's name and of an operator's.
const LINE: usize = 100;
const HEADING: usize = 11;
const NAME: usize = 36;
const OPERATOR: usize = 28;

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let opsets = self.opsets.iter();
        let opsets = opsets.map(|(domain, version)| format!("{domain} {version}"));
        let sections = [
            ("inputs", ports(&self.inputs)),
            ("outputs", ports(&self.outputs)),
            ("opsets", vec![Vec::from_iter(opsets).join(", ")]),
            ("weights", self.weights()),
            ("operators", vec![self.totals()]),
        ];
        let mut lines = Vec::new();
        for (heading, rows) in sections {
            let headings = std::iter::once(heading).chain(std::iter::repeat(""));
            let line = |(heading, row)| format!("{heading:HEADING$}{row}");
            lines.extend(headings.zip(rows).map(line));
        }
        lines.push(String::new());
        lines.extend(beside(self.by_count(), self.by_cost()));
        let lines = lines.iter().map(|line| cut(line.trim_end(), LINE));
        f.write_str(&Vec::from_iter(lines).join("\n"))
    }
}

impl Inspection {
    fn weights(&self) -> Vec<String> {
        let weights = &self.weights;
        let inputs = match weights.inputs {
            0 => String::new(),
            1 => "; 1 is also an input".to_owned(),
            count => format!("; {count} are also inputs"),
        };
        let (count, bytes) = (counted(weights.count, "tensor"), size(weights.bytes));
        let mut types = Vec::from_iter(&weights.by_type);
        types.sort_by_key(|(_, own)| Reverse(own.bytes));
        let rows = (types.into_iter())
            .map(|(dtype, own)| vec![dtype.clone(), own.count.to_string(), size(own.bytes)]);
        [
            vec![format!("{count}, {bytes}{inputs}")],
            table(rows, TYPES, true),
        ]
        .concat()
    }

    fn totals(&self) -> String {
        let kinds = counted(self.by_operator.len(), "kind");
        let parts = [(self.subgraphs, "subgraph"), (self.functions, "function")];
        let parts = parts.into_iter().filter(|(count, _)| *count > 0);
        let parts = parts.map(|(count, noun)| format!(", {}", counted(count, noun)));
        format!("{} of {kinds}{}", self.operators, String::from_iter(parts))
    }

    fn by_count(&self) -> Vec<String> {
        let mut operators = Vec::from_iter(&self.by_operator);
        operators.sort_by_key(|(_, own)| Reverse(own.count));
        let rows =
            (operators.into_iter()).map(|(op, own)| vec![cut(op, OPERATOR), own.count.to_string()]);
        [vec!["by count".to_owned()], table(rows, OPERATORS, true)].concat()
    }

    fn by_cost(&self) -> Vec<String> {
        let operators = self.by_operator.iter();
        let mut costs = Vec::from_iter(operators.map(|(op, own)| (op.as_str(), own.cost)));
        costs.extend((self.weights.cost > 0).then_some(("(weights)", self.weights.cost)));
        costs.sort_by_key(|&(_, cost)| Reverse(cost));
        let share = |cost: u64| match self.cost {
            0 | u64::MAX => String::new(),
            total => format!("{:.1}%", 100.0 * cost as f64 / total as f64),
        };
        let rows = (costs.into_iter())
            .map(|(op, cost)| vec![cut(op, OPERATOR), Amount(cost).to_string(), share(cost)]);
        let title = format!("by cost on {}, of {}", self.target, Amount(self.cost));
        [vec![title], table(rows, OPERATORS, true)].concat()
    }
}

/// Those that the caller must give come first.
fn ports(ports: &[Port]) -> Vec<String> {
    if ports.is_empty() {
        return vec!["none".to_owned()];
    }
    let mut ports = Vec::from_iter(ports);
    ports.sort_by_key(|port| port.has_default);
    let row = |port: &Port| {
        let note = if port.has_default {
            " (has a default)"
        } else {
            ""
        };
        vec![cut(&port.name, NAME), printable(&port.ty) + note]
    };
    table(ports.into_iter().map(row), PORTS, false)
}

/// At most `most` lines with their cells aligned. The last says how many rows are left out, if any are.
fn table(
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    most: usize,
    has_numbers: bool,
) -> Vec<String> {
    let count = rows.len();
    let rows = Vec::from_iter(rows.take(if count > most { most - 1 } else { most }));
    let width = |column: usize| rows.iter().map(|row| row[column].width()).max();
    let cell = |(column, cell): (usize, &String)| {
        let gap = " ".repeat(width(column).unwrap_or(0) - cell.width());
        match has_numbers && column > 0 {
            true => gap + cell,
            false => format!("{cell}{gap}"),
        }
    };
    let line = |row: &Vec<String>| Vec::from_iter(row.iter().enumerate().map(cell)).join("  ");
    let rest = (count > most).then(|| format!("and {} more", count - rows.len()));
    rows.iter().map(line).chain(rest).collect()
}

fn beside(left: Vec<String>, right: Vec<String>) -> impl Iterator<Item = String> {
    let width = left.iter().map(|line| line.width()).max().unwrap_or(0);
    (0..left.len().max(right.len())).map(move |row| {
        let [left, right] = [&left, &right].map(|lines| lines.get(row).map_or("", String::as_str));
        format!("{left}{}{right}", " ".repeat(width + 4 - left.width()))
    })
}

/// A text that cannot drive a terminal, in at most `most` columns.
fn cut(text: &str, most: usize) -> String {
    let text = printable(text);
    // A character of no width counts too, or a name could have any length.
    let width = |c: char| c.width().unwrap_or(1).max(1);
    if text.chars().map(width).sum::<usize>() <= most {
        return text;
    }
    let mut used = 0;
    let fits = |&c: &char| {
        used += width(c);
        used < most
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

fn size(bytes: u64) -> String {
    let units = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
    match units.into_iter().find(|&(_, size)| bytes >= size) {
        Some((unit, size)) => format!("{:.1} {unit}", bytes as f64 / size as f64),
        None => format!("{bytes} B"),
    }
}
