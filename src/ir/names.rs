//! From values to unique names, for the writers of both formats.

use std::borrow::Cow;
use std::ops::Index;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{Block, Graph, Node, ValueId};

/// Hands out names, each only once.
#[derive(Default)]
pub struct Namespace<'g> {
    taken: FxHashSet<Cow<'g, str>>,
    last_suffix: FxHashMap<String, usize>,
}

impl<'g> Namespace<'g> {
    /// Takes `name` if it is free.
    pub fn claim(&mut self, name: &'g str) -> bool {
        !name.is_empty() && self.taken.insert(name.into())
    }

    /// Takes the first free name of `stem`, `stem_1`, `stem_2` and so on.
    pub fn invent(&mut self, stem: &str) -> String {
        let suffix = self.last_suffix.entry(stem.to_owned()).or_default();
        let mut name = stem.to_owned();
        while !self.taken.insert(name.clone().into()) {
            *suffix += 1;
            name = format!("{stem}_{suffix}");
        }
        name
    }
}

/// A name of its own for each value of the main block or of a function, subgraphs included.
/// Inputs and outputs have first claim to the names that they carry.
pub struct Names<'g> {
    names: FxHashMap<ValueId, Cow<'g, str>>,
    pub unused: Namespace<'g>,
}

impl<'g> Names<'g> {
    /// Names the values that `root` defines, and `constants`.
    pub fn new(graph: &'g Graph, root: &Block, constants: impl Iterator<Item = ValueId>) -> Self {
        let mut stems = IndexMap::<_, _, FxBuildHasher>::default();
        stems.extend(root.inputs.iter().map(|&id| (id, "input")));
        stems.extend(root.outputs.iter().map(|&id| (id, "output")));
        let cited = root.all_blocks().into_iter().flat_map(|block| &block.cited);
        stems.extend(cited.map(|&id| (id, "cited")));
        for node in root.all_nodes() {
            stems.extend(
                node.results
                    .iter()
                    .flatten()
                    .map(|&id| (id, &*node.op.name)),
            );
            let inputs = node.subgraphs().flat_map(|block| &block.inputs);
            stems.extend(inputs.map(|&id| (id, "input")));
        }
        stems.extend(constants.map(|id| (id, "c")));

        let (mut names, mut unused) = (FxHashMap::default(), Namespace::default());
        names.reserve(stems.len());
        unused.taken.reserve(stems.len());
        let mut unnamed = Vec::new();
        for (id, stem) in stems {
            match graph[id].name.as_str() {
                name if unused.claim(name) => drop(names.insert(id, name.into())),
                "" => unnamed.push((id, stem.to_lowercase())),
                name => unnamed.push((id, name.to_owned())),
            }
        }
        names.extend(
            unnamed
                .iter()
                .map(|(id, stem)| (*id, unused.invent(stem).into())),
        );
        Self { names, unused }
    }
}

impl Index<ValueId> for Names<'_> {
    type Output = str;

    fn index(&self, id: ValueId) -> &str {
        &self.names[&id]
    }
}

impl Graph {
    /// The graph as files hold it. A model may list one output twice; here the second is a
    /// value of the same name, which must be written as the first.
    pub(crate) fn as_listed(&self) -> Cow<'_, Self> {
        let mut first = FxHashMap::default();
        let listed = |&id: &ValueId| match self[id].name.as_str() {
            "" => id,
            name => *first.entry(name).or_insert(id),
        };
        let outputs: Vec<_> = self.main.outputs.iter().map(listed).collect();
        if outputs == self.main.outputs {
            return Cow::Borrowed(self);
        }
        let mut listed = self.clone();
        let main = &mut listed.main;
        let mut repeats: FxHashSet<_> = main.outputs.iter().copied().collect();
        for id in main
            .nodes
            .iter()
            .flat_map(Node::reads)
            .chain(outputs.clone())
        {
            repeats.remove(&id);
        }
        let repeat = |node: &Node| matches!(node.results[..], [Some(id)] if repeats.contains(&id));
        main.nodes.retain(|node| !repeat(node));
        main.outputs = outputs;
        Cow::Owned(listed)
    }
}
