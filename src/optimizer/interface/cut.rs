//! Cutting out the part of a model that lies between some of its values.

use rustc_hash::FxHashSet;

use crate::error::{Error, Result, ensure};
use crate::ir::{Block, Dim, Graph, Type, ValueId};
use crate::ops::Fact;

/// Makes inputs of `starts`, and of any `ends` the only outputs. Gives the names of the inputs that go.
pub fn cut(
    graph: &mut Graph,
    starts: &[String],
    ends: &[String],
    facts: &[Fact],
) -> Result<Vec<String>> {
    let (starts, ends) = (find_all(graph, starts)?, find_all(graph, ends)?);
    for &id in starts.iter().chain(&ends) {
        let Block {
            inputs, outputs, ..
        } = &graph.main;
        let is_declared = inputs.contains(&id) || outputs.contains(&id) && !starts.contains(&id);
        if !is_declared {
            graph[id].ty = type_at_cut(graph, id, &facts[id.index()].ty)?;
        }
    }
    for id in starts {
        make_input(graph, id);
    }
    if !ends.is_empty() {
        graph.main.outputs = ends;
    }
    Ok(drop_unneeded(graph))
}

fn find_all(graph: &Graph, names: &[String]) -> Result<Vec<ValueId>> {
    let mut found = Vec::new();
    for name in names {
        let id = find(graph, name)?;
        ensure!(!found.contains(&id), "the cut names `{name}` twice");
        found.push(id);
    }
    Ok(found)
}

fn find(graph: &Graph, name: &str) -> Result<ValueId> {
    let main = &graph.main;
    let values_of = |block: &Block| {
        let results = block
            .nodes
            .iter()
            .flat_map(|node| node.results.iter().flatten());
        let own = block.inputs.iter().chain(&block.outputs).chain(results);
        Vec::from_iter(own.copied().chain(block.captures()))
    };
    let is_it = |id: &ValueId| !name.is_empty() && graph[*id].name == name;
    let values = values_of(main);
    if let Some(id) = values.iter().copied().find(is_it) {
        return Ok(id);
    }
    let mut inner = graph.bodies().flat_map(|(body, _)| body.all_blocks());
    ensure!(
        !inner.any(|block| values_of(block).iter().any(is_it)),
        "`{name}` is inside a subgraph or a function, where the model cannot be cut"
    );
    let error = Error::new(format!("the model has no value named `{name}`"));
    let node = main
        .nodes
        .iter()
        .find(|node| !name.is_empty() && node.name == name);
    Err(
        match node.and_then(|node| node.results.iter().flatten().next()) {
            Some(&result) => error.with_help(format!(
                "that is a node, whose result is `{}`",
                graph[result].name
            )),
            None => error.suggesting(name, values.iter().map(|&id| &graph[id].name)),
        },
    )
}

/// An extent such as `2 * n` becomes unknown: no file can say it, and so no caller promises it.
fn type_at_cut(graph: &Graph, id: ValueId, inferred: &Type) -> Result<Type> {
    ensure!(
        *inferred != Type::Unknown,
        "the model cannot be cut at `{}`, whose type it does not declare and which cannot be inferred",
        graph[id].name
    );
    Ok(
        inferred.map_dims(|dim| match dim.as_i64().is_some() || dim.name().is_some() {
            true => dim.clone(),
            false => Dim::UNKNOWN,
        }),
    )
}

fn make_input(graph: &mut Graph, id: ValueId) {
    if graph.main.inputs.contains(&id) {
        return;
    }
    graph[id].constant = None;
    graph.main.inputs.push(id);
    // Its node may still be needed for another result.
    let unread = graph.add_value("", graph[id].ty.clone());
    let results = graph
        .main
        .nodes
        .iter_mut()
        .flat_map(|node| &mut node.results);
    results
        .flatten()
        .filter(|result| **result == id)
        .for_each(|result| *result = unread);
}

fn drop_unneeded(graph: &mut Graph) -> Vec<String> {
    let main = &mut graph.main;
    let mut needed = FxHashSet::from_iter(main.outputs.iter().copied());
    for node in std::mem::take(&mut main.nodes).into_iter().rev() {
        if node
            .results
            .iter()
            .flatten()
            .any(|result| needed.contains(result))
        {
            needed.extend(node.reads());
            main.nodes.push(node);
        }
    }
    main.nodes.reverse();
    (main.cited).retain(|id| needed.contains(id) || graph.values[id.index()].constant.is_some());
    let dropped = Vec::from_iter(main.inputs.extract_if(.., |id| !needed.contains(id)));
    graph.drop_uncalled_functions();
    dropped
        .into_iter()
        .map(|id| graph[id].name.clone())
        .collect()
}
