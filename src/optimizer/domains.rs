//! Which declared operators a run may use, given its target and the domains that the model imports.

use crate::egraph::Palette;
use crate::ir::Graph;
use crate::ops::{Op, Registry};
use crate::rules::Target;

pub fn palette(graph: &Graph, target: &Target, registry: &Registry) -> Palette {
    let obstacle = |op: &Op| match op.other_version_in(graph) {
        Some(version) => Some(format!(
            "the model imports version {version} of `{}`, and {op} is declared for another",
            op.name().domain
        )),
        None => (op.is_runtimes_own() && !target.names(op))
            .then(|| format!("the target `{}` has no line `has {op};`", target.name)),
    };
    let mut palette = Palette::default();
    for op in registry.declared() {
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
