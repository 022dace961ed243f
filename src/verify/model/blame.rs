//! Finding the rules behind a wrong result.

use crate::ir::Graph;
use crate::optimizer::{FOLD, Optimizer};
use crate::report::{Report, RuleUse};
use crate::rules::Rule;
use crate::verify::{Checker, Verdict};

/// The rules that had a part in a change.
pub fn used_rules<'a>(optimizer: &'a Optimizer, report: &Report) -> impl Iterator<Item = &'a Rule> {
    let is_it = |rule: &Rule, used: &RuleUse| {
        used.changes > 0
            && used.name == rule.name
            && used.position == Some(rule.source.position(rule.span.start))
    };
    let all = optimizer.rules().rules().iter();
    all.filter(move |rule| report.rules.iter().any(|used| is_it(rule, used)))
}

/// The same optimizer, without any other rule.
pub fn with_only(optimizer: &Optimizer, kept: &[&Rule]) -> Optimizer {
    let all = optimizer.rules().rules().iter();
    let others = all.filter(|rule| !kept.iter().any(|own| std::ptr::eq(*own, *rule)));
    let names = others.map(|rule| format!("{}.{}", rule.source.name(), rule.name));
    // The rules that are left may not take it to the target.
    names.fold(optimizer.clone().partial(true), |optimizer, name| {
        optimizer.skip(&name)
    })
}

/// Finds by bisection some rules that make the result wrong, none of which can be spared.
pub fn culprits(
    optimizer: &Optimizer,
    original: &Graph,
    report: &Report,
    mut is_wrong: impl FnMut(&Graph, &Report) -> bool,
) -> Vec<String> {
    let mut suspects: Vec<_> = used_rules(optimizer, report).collect();
    suspects.sort_by_key(|rule| !rule.is_built_in);
    let mut differs = |optimizer: Optimizer| {
        let optimized = optimizer.run(original.clone());
        optimized.is_ok_and(|(graph, report)| is_wrong(&graph, &report))
    };
    let with_only = |kept: &[&Rule]| with_only(optimizer, kept);
    let mut needed = Vec::new();
    while !suspects.is_empty() && !differs(with_only(&needed)) {
        let counts: Vec<_> = (1..suspects.len()).collect();
        let last = counts
            .partition_point(|&count| !differs(with_only(&[&needed, &suspects[..count]].concat())));
        needed.push(suspects[last]);
        suspects.truncate(last);
    }
    if needed.is_empty() {
        return Vec::from_iter((!differs(with_only(&[]).skip(FOLD))).then(|| format!("`{FOLD}`")));
    }
    // Of rules that are needed together, some only prepare the way for the one that is wrong.
    let checker = Checker::new(optimizer.rules()).cancellation(&optimizer.cancellation);
    let findings = checker.findings(&needed, &[]);
    let wrong = needed
        .iter()
        .zip(findings)
        .filter(|(_, finding)| finding.verdict == Verdict::Wrong);
    let wrong: Vec<_> = wrong.map(|(rule, _)| *rule).collect();
    let name = |rule: &Rule| {
        format!(
            "`{}` ({})",
            rule.name,
            rule.source.position(rule.span.start)
        )
    };
    if wrong.is_empty() { needed } else { wrong }
        .into_iter()
        .map(name)
        .collect()
}
