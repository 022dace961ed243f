//! A report as text for a terminal.

use std::collections::BTreeSet;
use std::fmt;

use super::{Change, NodeOutline, Report, RuleUse, Totals};
use crate::formats::text::printable;

/// The list of rules is wrapped at this column.
const LINE: usize = 100;

/// A line of the table that compares the graphs.
pub(super) struct Row {
    pub label: String,
    /// Whether it counts one kind of operator, and is not a total.
    pub is_kind: bool,
    pub before: u64,
    pub after: u64,
}

/// A count or a cost. The infinite cost is kept as the greatest integer, and reads `inf`.
pub struct Amount<T>(pub T);

impl<T: Copy + Into<i128>> Amount<T> {
    fn is_infinite(&self) -> bool {
        self.0.into().abs() >= i64::MAX.into()
    }
}

impl<T: Copy + Into<i128>> fmt::Display for Amount<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.into() {
            ..0 if self.is_infinite() => f.pad("-inf"),
            _ if self.is_infinite() => f.pad("inf"),
            number => number.fmt(f),
        }
    }
}

impl Row {
    /// The difference for a kind of operator, and the relative one for a total.
    pub fn change(&self) -> String {
        let difference = i128::from(self.after) - i128::from(self.before);
        match difference {
            0 => String::new(),
            _ if Amount(self.before.max(self.after)).is_infinite() => String::new(),
            _ if self.is_kind || self.before == 0 => format!("{difference:+}"),
            _ => format!("{:+.1}%", 100.0 * difference as f64 / self.before as f64),
        }
    }
}

impl Report {
    pub(super) fn rows(&self) -> Vec<Row> {
        let (before, after) = (&self.before, &self.after);
        let row = |label: &str, is_kind, measure: &dyn Fn(&Totals) -> u64| Row {
            label: printable(label),
            is_kind,
            before: measure(before),
            after: measure(after),
        };
        let kinds = before.by_operator.keys().chain(after.by_operator.keys());
        let mut rows = vec![row("operators", false, &|totals| totals.operators as u64)];
        rows.extend(BTreeSet::from_iter(kinds).into_iter().map(|op| {
            row(op, true, &|totals| {
                totals.by_operator.get(op).copied().unwrap_or(0) as u64
            })
        }));
        let cost = format!("cost on {}", self.target);
        rows.push(row(&cost, false, &|totals| totals.cost));
        rows
    }

    /// The notes, and one each on the limits that were reached and the nodes that the target lacks.
    pub(super) fn remarks(&self) -> impl Iterator<Item = String> {
        let limit = self.limits.split_last().map(|(last, others)| {
            let names = match others {
                [] => format!("limit on {last}"),
                _ => format!("limits on {} and {last}", others.join(", ")),
            };
            let grower = self
                .limited_by
                .iter()
                .map(|rule| format!(", and `{rule}` grew most"));
            format!(
                "the search reached its {names}{}; `--effort 2` doubles the limits",
                String::from_iter(grower)
            )
        });
        let left = self.remark_on_unsupported();
        limit
            .into_iter()
            .chain(self.notes.iter().cloned())
            .chain(left)
    }

    fn write_table(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = self.rows();
        rows.retain(|row| !row.is_kind || row.before != row.after);
        let labels = rows.iter().map(|row| row.label.chars().count() + 2);
        let width = labels.max().unwrap_or(0);
        let costs = [self.before.cost, self.after.cost].map(|cost| Amount(cost).to_string().len());
        let digits = costs.into_iter().fold("before".len(), usize::max);
        write!(
            f,
            "{:width$}{:>digits$}  {:>digits$}",
            "", "before", "after"
        )?;
        rows.iter().try_for_each(|row| {
            let (before, after) = (Amount(row.before), Amount(row.after));
            let label = format!("{}{}", if row.is_kind { "  " } else { "" }, row.label);
            let line = format!(
                "{label:width$}{before:>digits$}  {after:>digits$}  {:>7}",
                row.change()
            );
            write!(f, "\n{}", line.trim_end())
        })
    }

    fn write_rules_used(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used = self.rules.iter().filter(|rule| rule.changes > 0);
        let mut used = used
            .map(|rule| format!("{} ({})", rule.name, rule.applications))
            .peekable();
        let mut line = "rules used:".to_owned();
        if used.peek().is_none() {
            line += " none";
        }
        while let Some(rule) = used.next() {
            if line.len() + rule.len() + 2 > LINE {
                write!(f, "\n{}", std::mem::replace(&mut line, " ".into()))?;
            }
            line += &format!(" {rule}{}", if used.peek().is_some() { "," } else { "" });
        }
        write!(f, "\n{line}")
    }
}

impl RuleUse {
    pub(super) fn why_unused(&self) -> Option<String> {
        let outcome = match (self.changes, self.matches) {
            _ if self.was_held_back => return None,
            (0, 0) => "never matched",
            (0, _) => "matched, but lost on cost",
            _ => return None,
        };
        let name = &self.name;
        Some(format!(
            "rule `{name}` {outcome}; `--explain {name}` says why"
        ))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_table(f)?;
        self.write_rules_used(f)?;
        let idle = self.rules.iter().filter_map(RuleUse::why_unused);
        idle.chain(self.remarks())
            .try_for_each(|note| write!(f, "\n{note}"))
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: saves {}", self.rules.join(", "), Amount(self.saved))?;
        for (sign, nodes) in [('-', &self.removed), ('+', &self.added)] {
            for node in nodes {
                write!(f, "\n  {sign} {}", printable(&node.to_string()))?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for NodeOutline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (results, operands) = (self.results.join(", "), self.operands.join(", "));
        write!(f, "{results} = {}({operands})", self.op)?;
        match self.name.as_str() {
            "" => Ok(()),
            name => write!(f, "  // {name}"),
        }
    }
}
