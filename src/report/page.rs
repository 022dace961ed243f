//! A report as one web page, which has no script and loads nothing.

use std::cmp::Reverse;

use indexmap::IndexMap;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Amount, Change, NodeOutline, Report, RuleUse};
use crate::error::counted;
use crate::formats::picture::{self, Diagram, Role};
use crate::formats::text::printable;

/// A side of a change with more operators is listed, as a drawing of it would help nobody.
const MOST_DRAWN: usize = 400;

impl Report {
    /// A web page with the totals, and each change drawn before and after under the rules that made
    /// it. `model` is its title. It has no script and loads nothing.
    pub fn to_html(&self, model: &str) -> String {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for change in &self.changes {
            groups.entry(&change.rules).or_default().push(change);
        }
        groups.sort_by_cached_key(|_, changes| Reverse(saved(changes)));
        let idle = self.rules.iter().filter_map(RuleUse::why_unused);
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "rewrite: " (printable(model)) }
                    style { (PreEscaped(include_str!("page.css"))) (picture::STYLE) }
                }
                body {
                    h1 { (printable(model)) }
                    (self.table())
                    @for note in idle.chain(self.remarks()) { p { (note) } }
                    @if let Some(explanation) = &self.explanation { pre { (explanation) } }
                    h2 { (counted(self.changes.len(), "change")) }
                    @for (position, (rules, changes)) in groups.iter().enumerate() {
                        (self.group(rules, changes, position < 3))
                    }
                }
            }
        };
        page.into_string() + "\n"
    }

    fn table(&self) -> Markup {
        html! {
            table {
                tr { th {} th { "before" } th { "after" } th { "change" } }
                @for row in self.rows() {
                    tr.kind[row.is_kind].same[row.before == row.after] {
                        th { (row.label) } td { (Amount(row.before)) } td { (Amount(row.after)) } td { (row.change()) }
                    }
                }
            }
        }
    }

    /// The changes that the same rules made.
    fn group(&self, rules: &[String], changes: &[&Change], is_open: bool) -> Markup {
        let used = self.rules.iter().filter(|rule| rules.contains(&rule.name));
        html! {
            "\n"
            details open[is_open] {
                summary {
                    b { (rules.join(", ")) } ": " (counted(changes.len(), "change")) ", saving " (Amount(saved(changes)))
                }
                @for rule in used {
                    @if let Some(position) = &rule.position {
                        pre { span.place { "// " (position.file) ":" (position.line) } "\n" (rule.text) }
                    }
                }
                @for (position, change) in changes.iter().enumerate() {
                    details open[position == 0] {
                        summary { (place(change)) ", saving " (Amount(change.saved)) }
                        .change {
                            (side("before", &change.removed, Role::Removed))
                            (side("after", &change.added, Role::Added))
                        }
                    }
                }
            }
        }
    }
}

fn saved(changes: &[&Change]) -> i128 {
    changes.iter().map(|change| i128::from(change.saved)).sum()
}

/// Where a change is, by the last result that it replaced.
fn place(change: &Change) -> String {
    let results = change.removed.iter().flat_map(|node| &node.results);
    let last = results.last().map_or("", String::as_str);
    format!("at {}", printable(last))
}

fn side(caption: &str, nodes: &[NodeOutline], role: Role) -> Markup {
    let is_drawn = (1..=MOST_DRAWN).contains(&nodes.len());
    let drawing = is_drawn.then(|| picture::draw(&diagram(caption, nodes, role)).ok());
    html! {
        figure {
            figcaption { (caption) ": " (counted(nodes.len(), "operator")) }
            @if let Some(drawing) = drawing.flatten() {
                (drawing)
            } @else if !nodes.is_empty() {
                pre { @for node in nodes { (printable(&node.to_string())) "\n" } }
            }
        }
    }
}

/// The nodes, between what they read from the rest of the model and what they give to it.
fn diagram(title: &str, nodes: &[NodeOutline], role: Role) -> Diagram {
    let mut diagram = Diagram::titled(title);
    let mut sources = FxHashMap::<&str, usize>::default();
    let read: FxHashSet<_> = nodes.iter().flat_map(|node| &node.operands).collect();
    for node in nodes {
        for operand in &node.operands {
            let outside = || diagram.add(Role::Label, std::slice::from_ref(operand), "", []);
            sources.entry(operand).or_insert_with(outside);
        }
        let reads = node.operands.iter().map(String::as_str);
        let reads = reads.map(|operand| (sources.get(operand).copied(), operand));
        let shape = diagram.add(role, std::slice::from_ref(&node.op), &node.name, reads);
        for result in &node.results {
            sources.insert(result, shape);
            if !read.contains(result) {
                let read = [(Some(shape), result.as_str())];
                diagram.add(Role::Interface, std::slice::from_ref(result), "", read);
            }
        }
    }
    diagram
}
