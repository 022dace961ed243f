//! Targets: which operators they have, and what they pay for them.

use std::sync::Arc;

use egg::Id;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::compile::Compiler;
use super::files::Library;
use super::layouts;
use super::lines::Lines;
use super::program::Program;
use super::run::Run;
use crate::egraph::{Costs, Group, Prices, View};
use crate::error::Result;
use crate::ir::{Layout, Stride};
use crate::ops::{Call, Fact, Op, Registry};
use crate::syntax::rules::{self as ast, Item, Stance, TargetLine, Topic};

/// The cost of a call, given its results and what the target would charge.
pub type CostModel = Arc<dyn Fn(&Call<Fact>, &[Fact], f64) -> f64 + Send + Sync>;

#[cfg(test)]
pub type Distortion = Arc<dyn Fn(Id, u64) -> i128 + Send + Sync>;

#[derive(Clone, Default)]
pub struct Target {
    pub name: String,
    pub documentation: String,
    /// Has the last word on the cost of each call.
    pub cost_model: Option<CostModel>,
    /// What extraction takes a node to cost, in a test that wants other forms than the cheapest.
    #[cfg(test)]
    pub distortion: Option<Distortion>,
    /// Whether it has each operator that some line names. It has all others.
    availability: FxHashMap<Op, bool>,
    /// The cost lines for each operator, in the order written, inherited ones first.
    costs: FxHashMap<Op, Vec<Arc<Program>>>,
    fuses: Lines,
    avoids: Lines,
    keeps: Lines,
    /// From the last `layout` line that names each operator.
    layouts: FxHashMap<Op, Arc<[Layout]>>,
}

impl Target {
    pub const DEFAULT: &str = "onnx";
    /// The default target without what it avoids for the sake of other engines.
    pub const FREER: &str = "onnxruntime";

    /// The layouts that an operator takes, the preferred first; none if no line names it.
    pub(crate) fn layouts(&self, op: &Op) -> &[Layout] {
        self.layouts.get(op).map_or(&[], |layouts| layouts)
    }

    /// The largest alignment that any operator asks for.
    pub(crate) fn alignment(&self) -> usize {
        let layouts = self.layouts.values().flat_map(|layouts| layouts.iter());
        let strides = layouts.flat_map(|layout| {
            layout
                .named
                .iter()
                .map(|named| named.1)
                .chain(layout.others)
        });
        let bytes = |stride| match stride {
            Stride::Aligned(bytes) => bytes,
            Stride::Any | Stride::Compact => 1,
        };
        strides.map(bytes).fold(1, usize::max)
    }

    /// The calls of each match of a `keeps` line that ends in a call, unless it lacks one of them.
    pub(crate) fn kept(&self, view: View, call: Id) -> impl Iterator<Item = Id> {
        let is_lacking = move |&call: &Id| view.op(call).is_some_and(|(op, _)| self.lacks(op));
        let groups = self
            .keeps
            .matches(view, call)
            .into_iter()
            .map(|(_, group)| group);
        groups
            .filter(move |group| !group.iter().any(is_lacking))
            .flatten()
    }

    /// What the last cost line that matches says.
    fn stated_cost(&self, prices: &Prices, call: Id) -> Option<f64> {
        self.costs
            .get(prices.view.op(call)?.0)?
            .iter()
            .rev()
            .find_map(|line| {
                let mut run = Run::new(prices.view, line);
                run.prices = Some(prices);
                run.value_at(call)?.float()
            })
    }
}

impl Costs for Target {
    fn cost(&self, prices: &Prices, call: Id) -> f64 {
        let usual = (self.stated_cost(prices, call)).unwrap_or_else(|| prices.default_of(call));
        match &self.cost_model {
            Some(model) if let Some(classes) = prices.view.call(call) => {
                let sized = |fact: &Fact| Fact {
                    ty: prices.nominal_type(&fact.ty),
                    value: fact.value.clone(),
                };
                let results: Vec<_> = prices.results(call).iter().map(sized).collect();
                model(&prices.view.facts(&classes).map(sized), &results, usual)
            }
            _ => usual,
        }
    }

    fn groups(&self, view: View, call: Id) -> Vec<Group> {
        let matches = self.fuses.matches(view, call).into_iter();
        matches.map(|(_, group)| group).collect()
    }

    fn avoided(&self, view: View, call: Id) -> Vec<(usize, Group)> {
        let mut matches = self.avoids.matches(view, call);
        // A call that some engine is bad at beats one that this target lacks, or that ONNX does.
        let is_foreign = |op: &Op| self.lacks(op) || op.meaning().is_some();
        let mut replaced = view.made_from(call).iter().filter_map(|&own| view.op(own));
        if !matches.is_empty() && replaced.any(|(op, _)| is_foreign(op)) {
            matches.retain(|(line, _)| !self.avoids.is_built_in(*line));
        }
        matches
    }

    #[cfg(test)]
    fn distorted(&self, node: Id, cost: u64) -> i128 {
        let distortion = self.distortion.as_ref();
        distortion.map_or(cost.into(), |distort| distort(node, cost))
    }

    fn lacks(&self, op: &Op) -> bool {
        self.availability.get(op) == Some(&false)
    }
}

/// The targets of every file, each after the one that it extends.
pub fn compile_all(library: &Library, registry: &Registry) -> Result<Vec<Target>> {
    let mut waiting = IndexMap::<&str, (usize, &ast::Target)>::new();
    // A declared operator that some target names with `has` is missing from the others.
    let mut bare = Target::default();
    for (file, item) in library.items() {
        let Item::Target(target) = item else { continue };
        // The built-in targets come first, and a user's own of the same name takes their place.
        let can_hide = |&(other, _): &(usize, _)| {
            library.files[other].built_in.is_some() && target.name.text != Target::DEFAULT
        };
        let earlier = waiting.insert(&target.name.text, (file, target));
        if let Some((other, _)) = earlier.filter(|earlier| !can_hide(earlier)) {
            let message = format!(
                "the target `{}` is already defined in {}",
                target.name.text,
                library.files[other].source.name()
            );
            let error = library.files[file].source.error(&target.name.span, message);
            return Err(error.with_help(format!(
                "give yours another name, and let it extend `{}`",
                target.name.text
            )));
        }
        for line in &target.lines {
            let TargetLine::Has(paths) = line else {
                continue;
            };
            for path in paths {
                let declared = library
                    .operators(registry, file, path)?
                    .into_iter()
                    .filter(|op| op.meaning().is_some());
                bare.availability.extend(declared.map(|op| (op, false)));
            }
        }
    }
    let names: Vec<_> = waiting.keys().copied().collect();
    let mut targets = Vec::<Target>::new();
    while let Some((_, &(file, first))) = waiting.first() {
        let base = |target: &ast::Target| match &target.extends {
            None if target.name.text == Target::DEFAULT => Some(&bare),
            extends => {
                let name = extends.as_ref().map_or(Target::DEFAULT, |name| &name.text);
                targets.iter().find(|other| other.name == name)
            }
        };
        let Some((&(file, next), base)) = waiting
            .values()
            .find_map(|entry| Some((entry, base(entry.1)?)))
        else {
            let parents = waiting
                .values()
                .filter_map(|&(file, target)| Some((file, target.extends.as_ref()?)));
            return Err(
                match parents
                    .into_iter()
                    .find(|(_, parent)| !names.contains(&parent.text.as_str()))
                {
                    Some((file, ast::Name { text, span })) => library.files[file]
                        .source
                        .error(span, format!("unknown target `{text}`"))
                        .suggesting(text, &names),
                    None => library.files[file].source.error(
                        &first.name.span,
                        "the targets that this one extends form a circle",
                    ),
                },
            );
        };
        let target = compile(next, base.clone(), library, registry, file)?;
        targets.push(target);
        waiting.shift_remove(next.name.text.as_str());
    }
    Ok(targets)
}

fn compile(
    written: &ast::Target,
    mut target: Target,
    library: &Library,
    registry: &Registry,
    file: usize,
) -> Result<Target> {
    target.name = written.name.text.clone();
    target.documentation = ast::documentation(&library.files[file].source, written.span.start);
    let is_built_in = library.files[file].built_in.is_some();
    for line in &written.lines {
        match line {
            TargetLine::Has(paths) | TargetLine::Lacks(paths) | TargetLine::NotLacks(paths) => {
                for path in paths {
                    let ops = library.operators(registry, file, path)?;
                    target.availability.extend(
                        ops.into_iter()
                            .map(|op| (op, !matches!(line, TargetLine::Lacks(_)))),
                    );
                }
            }
            TargetLine::Layout(paths, written) => {
                let compile = |layout| layouts::compile(layout, &library.files[file].source);
                let accepted: Arc<[_]> = written.iter().map(compile).collect::<Result<_>>()?;
                for path in paths {
                    let ops = library.operators(registry, file, path)?;
                    target
                        .layouts
                        .extend(ops.into_iter().map(|op| (op, accepted.clone())));
                }
            }
            TargetLine::Calls(stance, topic, calls) => {
                let may_be_any = *stance == Stance::Withdraws || *topic != Topic::Fuses;
                let line = Compiler::new(library, registry, file).group(calls, may_be_any)?;
                let lines = match topic {
                    Topic::Avoids => &mut target.avoids,
                    Topic::Fuses => &mut target.fuses,
                    Topic::Keeps => &mut target.keeps,
                };
                lines.push(*stance, line, is_built_in);
            }
            TargetLine::Cost(call, cost, clauses) => {
                let program =
                    Arc::new(Compiler::new(library, registry, file).cost(call, cost, clauses)?);
                for op in program.left.patterns()[0].top_ops() {
                    target.costs.entry(op).or_default().push(program.clone());
                }
            }
        }
    }
    Ok(target)
}
