//! Which operators the rules of a run may build, given its target and the domains that the model imports.

use crate::egraph::Palette;
use crate::extract::Costs;
use crate::ir::Graph;
use crate::ops::Op;
use crate::rules::{Rule, RuleSet, TargetCosts};

pub fn of(graph: &Graph, costs: &TargetCosts, rules: &RuleSet) -> Palette {
    let target = costs.target;
    let obstacle = |op: &Op| match op.other_version_in(graph) {
        Some(version) => Some(format!(
            "the model imports version {version} of `{}`, and {op} is declared for another",
            op.name().domain
        )),
        None => (op.is_runtimes_own() && !target.names(op))
            .then(|| format!("the target `{}` has no line `has {op};`", target.name)),
    };
    let sought = rules.rules().iter().filter_map(Rule::builds);
    let mut palette = Palette {
        lacked: sought.filter(|op| costs.lacks_all(op)).collect(),
        ..Palette::default()
    };
    for op in rules.registry().declared() {
        match (obstacle(op), op.meaning()) {
            (Some(reason), _) => palette.barred.push((op.clone(), reason)),
            (None, Some(meaning)) if meaning.is_extern() && target.names(op) => {
                palette.steps.extend(meaning.spelled());
            }
            _ => {}
        }
    }
    palette
}
